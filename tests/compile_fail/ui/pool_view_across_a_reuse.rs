use amdf::{Stream, memory::Pool};

fn misuse(stream: &mut Stream, pool: &Pool) -> amdf::Result<u8> {
    let first = stream.allocate::<u8>(pool, 1)?;
    let view = first.view(..)?;
    drop(first);
    let _same_block = stream.allocate::<u8>(pool, 1)?;
    Ok(view[0])
}

fn main() {}

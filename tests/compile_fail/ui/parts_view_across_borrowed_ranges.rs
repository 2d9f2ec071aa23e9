fn misuse(stream: &mut amdf::Stream, arena: &mut amdf::Buffer) -> amdf::Result<u8> {
    let (input, output) = arena.split_at_mut(4)?;
    let first = arena.view(..)?[0];
    stream.copy(input, output)?;
    Ok(first)
}

fn main() {}

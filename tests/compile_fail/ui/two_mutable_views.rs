fn misuse(buffer: &mut amdf::Buffer) -> amdf::Result<()> {
    let first = buffer.view_mut(0..100)?;
    let second = buffer.view_mut(100..200)?;
    first[0] = second[0];
    Ok(())
}

fn main() {}

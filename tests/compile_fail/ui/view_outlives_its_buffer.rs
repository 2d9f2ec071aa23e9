fn misuse(buffer: amdf::Buffer) -> amdf::Result<u8> {
    let bytes = buffer.view(..)?;
    drop(buffer);
    Ok(bytes[0])
}

fn main() {}

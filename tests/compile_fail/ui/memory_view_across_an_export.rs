use amdf::{Buffer, info::ExternalMemoryType};

fn lend_shared_memory(buffer: &mut Buffer) -> amdf::Result<u8> {
    let view = buffer.view(..)?;
    buffer.export(.., ExternalMemoryType::OPAQUE_FD)?;
    Ok(view[0])
}

fn main() {}

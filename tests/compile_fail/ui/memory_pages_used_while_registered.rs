use amdf::memory::{BufferBuilder, HostPages};

fn write_behind_the_buffer(builder: &BufferBuilder, mut pages: HostPages) -> amdf::Result<()> {
    let _buffer = builder.register(pages)?;
    pages[0] = 1;
    Ok(())
}

fn main() {}

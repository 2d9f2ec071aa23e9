use amdf::memory::Binding;

fn misuse(output: &mut amdf::Buffer) -> amdf::Result<u8> {
    let before = output.view(..)?;
    let _for_the_device = Binding::write(&mut *output);
    Ok(before[0])
}

fn main() {}

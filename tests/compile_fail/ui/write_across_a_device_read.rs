use amdf::memory::Binding;

fn misuse(input: &mut amdf::Buffer) -> amdf::Result<()> {
    let bytes = input.view_mut(..)?;
    let _for_the_device = Binding::read(&*input);
    bytes[0] = 1;
    Ok(())
}

fn main() {}

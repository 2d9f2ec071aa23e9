use amdf::stream::Argument;

fn misuse(x: &mut amdf::Buffer<f32>) -> [Argument<'_>; 3] {
    let [input, output] = Argument::in_place(&mut *x);
    [input, Argument::read(&*x), output]
}

fn main() {}

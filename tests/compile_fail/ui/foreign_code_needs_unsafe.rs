use amdf::xdna::{Program, Queue};

fn misuse(queue: &mut Queue, program: &Program) {
    let _ = amdf::Fabric::load("libamdf.so");
    let _ = queue.submit_unchecked(&[program], &[]);
}

fn main() {}

//! The `amdf` command.

fn main() {}

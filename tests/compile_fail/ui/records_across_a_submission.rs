use amdf::xdna::{Program, Queue};

fn misuse(queue: &mut Queue, program: &Program) -> amdf::Result<usize> {
    let records = queue.collect_results()?;
    queue.submit(&[program])?;
    Ok(records.count())
}

fn main() {}

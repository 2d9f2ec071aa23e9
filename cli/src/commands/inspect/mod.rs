//! `amdf inspect`, with one module for each kind of input.

mod design;

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Serialize;

use crate::input_file;

/// Describe a compiled NPU design, with no device
///
/// It prints the kind of file, the NPU's generation, the columns, and for each argument its
/// direction and least size. A design that cannot run is described too, with the reason.
#[derive(Debug, clap::Args)]
#[command(after_help = "Examples:
  amdf inspect final.xclbin insts.bin
  amdf inspect aie.elf --json --ops")]
pub(crate) struct Args {
    /// An xclbin or PDI, its instructions, or both in any order; or a full ELF. - is standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,

    /// The entry of a full ELF, or the kernel of an xclbin, where there are several
    #[arg(long, value_name = "NAME")]
    entry: Option<String>,

    /// Print JSON: `kind`, `generation`, `columns`, and `arguments` of index, access and bytes
    #[arg(long)]
    json: bool,

    /// Also list the ops of the configuration and of the instructions
    #[arg(long)]
    ops: bool,
}

/// What was found in one kind of input. It serializes as the JSON result.
trait Description: Serialize {
    fn print_text(&self, out: &mut impl Write) -> Result<()>;

    fn print(&self, args: &Args, out: &mut impl Write) -> Result<()> {
        if !args.json {
            return self.print_text(out);
        }
        serde_json::to_writer_pretty(&mut *out, self)?;
        Ok(writeln!(out)?)
    }
}

pub(crate) fn run(args: &Args, out: &mut impl Write) -> Result<()> {
    let files = input_file::read_design(&args.files)?;
    let failure = || format!("cannot inspect {}", input_file::names(&args.files));
    let info = design::parse(&files, args).with_context(failure)?;
    design::describe(&info, args).print(args, out)
}

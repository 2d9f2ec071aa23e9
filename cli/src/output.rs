//! Standard output for results, standard error for everything else.
//!
//! `println!` and `eprintln!` panic on a closed pipe, so commands use this module instead.

use std::fmt::Display;
use std::io::{self, BufWriter, Write};
use std::process::ExitCode;

use clap::builder::styling::{AnsiColor, Style};

/// Buffered standard output. Flush it to show a partial result before slow work.
pub(crate) type Stdout = BufWriter<Pipe>;

/// Standard output that remembers whether its reader went away.
#[derive(Debug)]
pub(crate) struct Pipe {
    closed: bool,
}

impl Pipe {
    /// Runs code that writes to standard output by itself.
    pub(crate) fn write_with(
        &mut self,
        write: impl FnOnce() -> io::Result<()>,
    ) -> anyhow::Result<()> {
        Ok(write().map_err(|error| self.explain(error))?)
    }

    fn explain(&mut self, error: io::Error) -> io::Error {
        self.closed |= error.kind() == io::ErrorKind::BrokenPipe;
        let cause = format!("cannot write to standard output: {error}");
        io::Error::new(error.kind(), cause)
    }
}

impl Write for Pipe {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(|e| self.explain(e))
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(|e| self.explain(e))
    }
}

pub(crate) fn stdout() -> Stdout {
    BufWriter::with_capacity(1 << 16, Pipe { closed: false })
}

/// Flushes the result, reports a failure, and picks the exit status.
pub(crate) fn finish(mut stdout: Stdout, outcome: anyhow::Result<()>) -> ExitCode {
    let flushed = stdout.flush();
    match outcome.and_then(|()| Ok(flushed?)) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) if stdout.get_ref().closed && is_broken_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            report("error", AnsiColor::Red, describe(&error));
            ExitCode::FAILURE
        }
    }
}

/// Joins an error and its causes with colons, naming each cause once.
pub(crate) fn describe(error: &anyhow::Error) -> String {
    let mut parts = Vec::new();
    for link in error.chain() {
        parts.push(link.to_string());
        // The text of these already includes their causes.
        if link.is::<amdf::Error>() || link.is::<amdf::native::LoadError>() {
            break;
        }
    }
    parts.join(": ")
}

fn is_broken_pipe(error: &anyhow::Error) -> bool {
    let direct = error.downcast_ref().map(io::Error::kind);
    let in_json = || error.downcast_ref::<serde_json::Error>()?.io_error_kind();
    direct.or_else(in_json) == Some(io::ErrorKind::BrokenPipe)
}

pub(crate) fn warn(message: impl Display) {
    report("warning", AnsiColor::Yellow, message);
}

/// Prints `label: message` on standard error, in colour on a terminal unless `NO_COLOR` is set.
fn report(label: &str, color: AnsiColor, message: impl Display) {
    let style = Style::new().bold().fg_color(Some(color.into()));
    let lines: Vec<_> = message.to_string().lines().map(printable).collect();
    // Indented, so that no later line can pass for a message of its own.
    let text = lines.join("\n  ");
    // There is nowhere left to report a failure of standard error.
    let _ = writeln!(anstream::stderr(), "{style}{label}:{style:#} {text}");
}

/// Escapes what could move a terminal's cursor, change its state or reorder its text.
pub(crate) fn printable(text: impl Display) -> String {
    let mut safe = String::new();
    for character in text.to_string().chars() {
        let reorders = matches!(
            character,
            '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}'
        );
        if character.is_control() || reorders {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    #[test]
    fn each_cause_is_described_once() {
        let error = amdf::Error::from(std::io::Error::other("disk full"));
        let error = anyhow::Error::from(error).context("saving");
        assert_eq!(error.chain().count(), 3);
        assert_eq!(super::describe(&error), "saving: disk full");
    }

    #[test]
    fn printable_escapes_controls_and_keeps_the_rest() {
        let safe = super::printable("é\\ \x1b[2J\r\n\u{9b}\u{202e}");
        assert_eq!(safe, r"é\ \u{1b}[2J\r\n\u{9b}\u{202e}");
    }
}

//! A progress bar on standard error, if that is a terminal.

use std::io::{self, IsTerminal, Write};
use std::time::{Duration, Instant};

const CELLS: u64 = 30;
const REDRAW_AFTER: Duration = Duration::from_millis(100);

/// Dropping it leaves an empty line to write on.
pub(super) struct ProgressBar {
    total: u32,
    is_visible: bool,
    /// When it was last drawn, and how wide.
    drawn: Option<(Instant, usize)>,
}

impl ProgressBar {
    pub(super) fn new(total: u32) -> Self {
        Self {
            total,
            is_visible: total > 1 && io::stderr().is_terminal(),
            drawn: None,
        }
    }

    pub(super) fn show(&mut self, done: u32) {
        let is_fresh = |(time, _): (Instant, _)| time.elapsed() < REDRAW_AFTER;
        if !self.is_visible || self.drawn.is_some_and(is_fresh) {
            return;
        }
        let filled = "#".repeat((u64::from(done) * CELLS / u64::from(self.total)) as usize);
        let line = format!("[{filled:.<0$}] {done}/{1}", CELLS as usize, self.total);
        // A terminal that has gone away is no reason to stop measuring.
        let _ = io::stderr().write_all(format!("\r{line}").as_bytes());
        self.drawn = Some((Instant::now(), line.len()));
    }
}

impl Drop for ProgressBar {
    fn drop(&mut self) {
        if let Some((_, width)) = self.drawn {
            let _ = write!(io::stderr(), "\r{}\r", " ".repeat(width));
        }
    }
}

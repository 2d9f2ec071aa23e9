//! Where the GPU's time went, kernel by kernel.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::{Placement, Span, Trace, Track};
use crate::profile::text::printable;

impl Trace {
    /// Sums its launches by kernel, over all streams and labels.
    ///
    /// ```
    /// fn report(trace: &amdf::profile::Trace) {
    ///     let summary = trace.kernel_summary();
    ///     println!("{summary}");
    ///     if let Some(top) = summary.kernels().first() {
    ///         println!("{} launches took {:?}", top.count(), top.total());
    ///     }
    /// }
    /// ```
    pub fn kernel_summary(&self) -> KernelSummary {
        KernelSummary::of(self.tracks.iter().flat_map(Track::spans))
    }
}

/// The launches of a [`Trace`], summed by kernel. It prints as a table.
#[derive(Clone, Debug)]
pub struct KernelSummary {
    kernels: Vec<KernelTime>,
}

impl KernelSummary {
    pub(super) fn of<'a>(spans: impl Iterator<Item = &'a Span>) -> Self {
        let mut by_name = BTreeMap::new();
        for span in spans {
            let Some(launch) = &span.launch else {
                continue;
            };
            let kernel = by_name.entry(&launch.kernel).or_insert_with(|| KernelTime {
                name: Arc::clone(&launch.kernel),
                count: 0,
                untimed: 0,
                total: Duration::ZERO,
                total_of_all: Duration::ZERO,
            });
            kernel.count += 1;
            if span.placement == Placement::Bracket {
                kernel.untimed += 1;
            } else {
                kernel.total += span.duration;
            }
        }
        let mut kernels = Vec::from_iter(by_name.into_values());
        let total_of_all = kernels.iter().map(KernelTime::total).sum();
        for kernel in &mut kernels {
            kernel.total_of_all = total_of_all;
        }
        kernels.sort_by_key(|kernel| Reverse(kernel.total));
        Self { kernels }
    }

    /// The kernels, the one with the largest total first.
    pub fn kernels(&self) -> &[KernelTime] {
        &self.kernels
    }
}

/// One kernel of a [`KernelSummary`]. Its times are those that the GPU measured.
#[derive(Clone, Debug)]
pub struct KernelTime {
    name: Arc<str>,
    count: u64,
    untimed: u64,
    total: Duration,
    total_of_all: Duration,
}

impl KernelTime {
    /// The kernel's whole name, as in its code object.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How many of its launches are in the trace.
    pub fn count(&self) -> u64 {
        self.count
    }

    /// How many of those have only a [bracket](Placement::Bracket), and so add nothing to the times.
    pub fn untimed(&self) -> u64 {
        self.untimed
    }

    /// The sum of its timed launches.
    pub fn total(&self) -> Duration {
        self.total
    }

    /// The mean of its timed launches, rounded down to a nanosecond; `None` if there are none.
    pub fn mean(&self) -> Option<Duration> {
        let timed = u128::from(self.count - self.untimed);
        let nanoseconds = self.total.as_nanos().checked_div(timed)?;
        Some(Duration::from_nanos(nanoseconds.try_into().ok()?))
    }

    /// Its part of all kernels' total, from 0 to 1; `None` if none of its launches was timed, or
    /// that total is zero.
    pub fn share(&self) -> Option<f64> {
        let is_known = self.count > self.untimed && !self.total_of_all.is_zero();
        is_known.then(|| self.total.div_duration_f64(self.total_of_all))
    }

    /// Its count, total, mean and share as people read them.
    pub(super) fn cells(&self) -> [String; 4] {
        let count = match self.untimed {
            0 => self.count.to_string(),
            untimed => format!("{} ({untimed} untimed)", self.count),
        };
        let [total, mean, share] = [
            self.mean().map(|_| format!("{:.1?}", self.total)),
            self.mean().map(|mean| format!("{mean:.1?}")),
            self.share().map(|share| format!("{:.1}%", 100.0 * share)),
        ]
        .map(|cell| cell.unwrap_or_else(|| "unknown".to_owned()));
        [count, total, mean, share]
    }
}

/// The headings of [`KernelTime::cells`].
pub(super) const HEADINGS: [&str; 4] = ["count", "total", "mean", "share"];

impl fmt::Display for KernelSummary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rows = vec![(HEADINGS.map(str::to_owned), "kernel")];
        rows.extend(self.kernels.iter().map(|it| (it.cells(), it.name())));
        let widths = [0, 1, 2, 3].map(|column| {
            let widths = rows.iter().map(|(cells, _)| cells[column].chars().count());
            widths.max().unwrap_or(0)
        });
        for (index, (cells, name)) in rows.iter().enumerate() {
            f.write_str(if index == 0 { "" } else { "\n" })?;
            for (cell, width) in cells.iter().zip(widths) {
                write!(f, "{cell:>width$}  ")?;
            }
            // The name comes last, since that of a C++ template can fill several lines.
            f.write_str(&printable(name))?;
        }
        Ok(())
    }
}

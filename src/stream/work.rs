//! What a stream can ask of its queues, and how a trace describes it.

#[cfg(feature = "kernels")]
use super::dispatch::Dispatch;
use super::steps::Step;
use crate::gpu::Op;
use crate::recorder::{Description, TimestampPair};

/// One request to [`Queues::submit`](super::queues::Queues::submit).
#[derive(Clone, Copy)]
pub(super) enum Work<'a> {
    Transfer(&'a [Step]),
    /// Writes the GPU's clock to this address.
    Timestamp(u64),
    #[cfg(feature = "kernels")]
    Launch(&'a Dispatch<'a>),
}

impl Work<'_> {
    /// Whether it gets a span in a trace.
    pub(super) fn is_traced(self) -> bool {
        !matches!(self, Self::Timestamp(_) | Self::Transfer([]))
    }

    /// Its entry in a trace. The GPU writes its start and end to `times`.
    pub(super) fn describe(self, times: Option<TimestampPair>) -> Description {
        let ((name, bytes), launch) = match self {
            Self::Transfer(steps) => (describe_transfer(steps), None),
            Self::Timestamp(_) => (("timestamp", None), None),
            #[cfg(feature = "kernels")]
            Self::Launch(Dispatch { kernel, size, .. }) => {
                let details = kernel.launch_details(size.grid);
                ((kernel.info().name(), None), Some(details.into()))
            }
        };
        let name = crate::recorder::bounded(name);
        Description {
            name,
            bytes,
            launch,
            times,
        }
    }
}

fn describe_transfer(steps: &[Step]) -> (&'static str, Option<u64>) {
    let (mut copied, mut filled) = (0, 0);
    for step in steps {
        match *step {
            Step::Op(Op::Copy { bytes, .. }) => copied += bytes,
            Step::Op(Op::Fill { bytes, .. }) => filled += bytes,
            Step::Byte { .. } => copied += 1,
            Step::Op(_) => {}
        }
    }
    let name = match (copied, filled) {
        (_, 0) => "copy",
        (0, _) => "fill",
        _ => "copy and fill",
    };
    (name, Some(copied + filled))
}

//! What a case saw on its way, for the reader of the report.
//!
//! Cases run one at a time on one thread, which collects these until the case ends.

use std::cell::RefCell;
use std::fmt::{self, Display};

use serde::Serialize;

/// Puts a subject and a formatted value into the report, however the case ends.
macro_rules! observe {
    ($subject:expr, $($value:tt)+) => {
        $crate::selftest::observation::record(&$subject, format!($($value)+))
    };
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Observation {
    /// A position in the report's list of devices, if the case goes through several by itself.
    device: Option<usize>,
    subject: String,
    value: String,
}

impl Display for Observation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(device) = self.device {
            write!(f, "[{device}] ")?;
        }
        write!(f, "{}: {}", self.subject, self.value)
    }
}

thread_local! {
    static OBSERVED: RefCell<Vec<Observation>> = const { RefCell::new(Vec::new()) };
}

pub(super) fn record(subject: &dyn Display, value: String) {
    let observation = Observation {
        device: None,
        subject: subject.to_string(),
        value,
    };
    OBSERVED.with_borrow_mut(|all| all.push(observation));
}

/// All that was observed since the last call.
pub(super) fn take() -> Vec<Observation> {
    OBSERVED.take()
}

/// Runs `work`, and says of all that it observes that it is about this device.
pub(super) fn on_device<T>(device: Option<usize>, work: impl FnOnce() -> T) -> T {
    amend(work, |observation| observation.device = device)
}

/// Runs `work`, and puts `part` before each subject that it observes.
pub(super) fn about<T>(part: impl Display, work: impl FnOnce() -> T) -> T {
    amend(work, |observation| {
        observation.subject = format!("{part}, {}", observation.subject);
    })
}

fn amend<T>(work: impl FnOnce() -> T, change: impl Fn(&mut Observation)) -> T {
    let earlier = OBSERVED.with_borrow(Vec::len);
    let result = work();
    OBSERVED.with_borrow_mut(|all| all[earlier..].iter_mut().for_each(change));
    result
}

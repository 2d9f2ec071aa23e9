use std::fmt::Debug;

use amdf::format::xdna::Transaction;
use amdf::memory::{Binding, Reservation};
use amdf::mock::{Machine, Mock};
use amdf::xdna::{Context, Program, Queue};
use amdf::{Device, Error, ErrorKind, Event, Fabric, Result, Status};

pub(crate) const PAGE: usize = 4096;
/// A failure of the driver, after which the provider promises nothing.
pub(crate) const EIO: Status = Status::errno(5);

/// Runs `test` on a new `machine`, and then checks that it broke no rule and left nothing.
#[track_caller]
pub(crate) fn on(machine: Machine, test: impl FnOnce(&Mock, &Fabric) -> Result<()>) {
    on_mock(&Mock::new(machine).unwrap(), test);
}

#[track_caller]
pub(crate) fn on_mock(mock: &Mock, test: impl FnOnce(&Mock, &Fabric) -> Result<()>) {
    let fabric = mock.open().unwrap();
    test(mock, &fabric).unwrap();
    let unexpected = fabric.take_teardown_errors();
    assert!(unexpected.is_empty(), "{unexpected:?}");
    drop(fabric);
    mock.assert_clean();
}

/// Checks the kind of an error, and that its text names the cause.
#[track_caller]
pub(crate) fn assert_error(error: &Error, kind: ErrorKind, cause: &str) {
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.to_string().contains(cause), "{cause:?} in {error}");
}

#[track_caller]
pub(crate) fn assert_fails<T: Debug>(
    outcome: Result<T, impl Into<Error>>,
    kind: ErrorKind,
    cause: &str,
) {
    assert_error(&outcome.map_err(Into::into).unwrap_err(), kind, cause);
}

/// A reservation of eight pages for the host and `devices`.
pub(crate) fn eight_pages(fabric: &Fabric, devices: &[&Device]) -> Result<Reservation> {
    let mut builder = Reservation::builder(fabric).host();
    for device in devices {
        builder = builder.device(device);
    }
    builder.reserve(8 * PAGE)
}

/// NPU work that claims buffers and does nothing to them.
pub(crate) struct Claims {
    queue: Queue,
    program: Program,
}

impl Claims {
    pub(crate) fn new(npu: &Device) -> Result<Self> {
        let context = Context::new(npu)?;
        let transaction = Transaction::builder(context.geometry()?).noop().build()?;
        Ok(Self {
            program: context.load(&transaction)?,
            queue: context.queue()?,
        })
    }

    pub(crate) fn submit(&mut self, binding: Binding<'_>) -> Result<Event> {
        // SAFETY: the program touches no memory.
        unsafe { self.queue.submit_unchecked(&[&self.program], &[binding]) }
    }
}

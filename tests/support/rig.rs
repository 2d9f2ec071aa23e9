//! Mocks to test on and an NPU that is ready for work. It brings the assertions along.
#![allow(dead_code, unused_imports, reason = "each suite uses a part")]

#[path = "assertions.rs"]
mod assertions;

use std::time::Duration;

use amdf::format::xdna::Transaction;
use amdf::memory::Binding;
use amdf::mock::{Machine, Mock};
use amdf::xdna::{Context, Program, Queue};
use amdf::{Buffer, Device, Event, Fabric, Result};

pub(crate) use self::assertions::*;

pub(crate) const ABI: u32 = amdf::native::AMDF_ABI_VERSION_LATEST;
/// How long to wait for work that is known never to finish.
pub(crate) const MOMENT: Duration = Duration::from_millis(5);

pub(crate) fn halo() -> Mock {
    Mock::new(Machine::StrixHalo).unwrap()
}

pub(crate) fn halo_with(option: &str, value: impl std::fmt::Display) -> Mock {
    Mock::builder().option(option, value).build().unwrap()
}

/// Runs `test` on a fabric of `mock`, and checks that all was released by the rules.
#[track_caller]
pub(crate) fn cleanly(mock: Mock, test: impl FnOnce(&Mock, &Fabric) -> Result<()>) {
    let fabric = mock.open().unwrap();
    test(&mock, &fabric).unwrap();
    let errors = fabric.take_teardown_errors();
    assert!(errors.is_empty(), "{errors:?}");
    fabric.close().unwrap();
    mock.assert_clean();
    assert_eq!(mock.leaks(), 0);
}

/// [`cleanly`], on a new mock of `machine`.
#[track_caller]
pub(crate) fn on(machine: Machine, test: impl FnOnce(&Mock, &Fabric) -> Result<()>) {
    cleanly(Mock::new(machine).unwrap(), test);
}

/// As [`on`], for a test that makes a release fail, and so leaves leaks that the contract demands.
#[track_caller]
pub(crate) fn leaking_on(machine: Machine, test: impl FnOnce(&Mock, &Fabric) -> Result<()>) {
    let mock = Mock::new(machine).unwrap();
    let fabric = mock.open().unwrap();
    test(&mock, &fabric).unwrap();
    let errors = fabric.take_teardown_errors();
    assert!(errors.is_empty(), "{errors:?}");
    drop(fabric);
    mock.assert_clean();
}

/// How often any queue has been asked for its progress.
pub(crate) fn looks(mock: &Mock) -> u64 {
    mock.calls("core.kernel_queue_refresh_status") + mock.calls("core.user_queue_query_status")
}

pub(crate) struct Npu {
    pub(crate) device: Device,
    pub(crate) context: Context,
    pub(crate) queue: Queue,
    pub(crate) noop: Program,
}

impl Npu {
    pub(crate) fn open(fabric: &Fabric) -> Result<Self> {
        Self::new(&fabric.open_npu()?)
    }

    pub(crate) fn new(device: &Device) -> Result<Self> {
        Self::on(Context::new(device)?)
    }

    pub(crate) fn on(context: Context) -> Result<Self> {
        Ok(Self {
            device: context.device(),
            queue: context.queue()?,
            noop: context.load(&Transaction::builder(context.geometry()?).noop().build()?)?,
            context,
        })
    }

    pub(crate) fn timers(&self, ids: impl IntoIterator<Item = u32>) -> Result<Program> {
        let mut stream = Transaction::builder(self.context.geometry()?);
        for id in ids {
            stream.record_timer(id);
        }
        self.context.load(&stream.build()?)
    }

    pub(crate) fn buffer(&self) -> Result<Buffer> {
        Buffer::zeroed(&self.device, 4096)
    }

    /// Submits a NOOP that is declared to use `bindings`.
    pub(crate) fn run(&mut self, bindings: &[Binding<'_>]) -> Result<Event> {
        // SAFETY: a NOOP touches nothing.
        unsafe { self.queue.submit_unchecked(&[&self.noop], bindings) }
    }

    /// [`run`](Self::run) with one binding.
    pub(crate) fn submit(&mut self, binding: Binding<'_>) -> Result<Event> {
        self.run(&[binding])
    }

    pub(crate) fn ids(&mut self) -> Result<Vec<u32>> {
        let records = self.queue.collect_results()?;
        Ok(records.map(|record| record.id()).collect())
    }
}

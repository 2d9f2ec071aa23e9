use std::time::{Duration, Instant};

use amdf::format::xdna::Transaction;
use amdf::gpu::UserQueue;
use amdf::info::CommandType;
use amdf::mock::{Machine, Mock};
use amdf::xdna::{Context, Program, Queue};
use amdf::{Buffer, Event, Stream};

pub(crate) use crate::rig::looks;

/// Only a test that is about to fail waits this long.
pub(crate) const PATIENCE: Duration = Duration::from_secs(60);
pub(crate) const REQUEST: &str = "core.kernel_queue_request_notification";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Npu,
    /// Every notification also comes before the work has finished.
    NpuWakingEarly,
    NpuWithoutNotification,
    Sdma,
    Pm4,
    Aql,
    WindowsGpu,
}

impl Kind {
    pub(crate) const ALL: [Self; 7] = [
        Self::Npu,
        Self::NpuWakingEarly,
        Self::NpuWithoutNotification,
        Self::Sdma,
        Self::Pm4,
        Self::Aql,
        Self::WindowsGpu,
    ];
}

enum Submitter {
    Npu(Box<Queue>, Program),
    Stream(Box<Stream>, Buffer<u32>),
    Aql(UserQueue),
}

/// A queue on a machine of its own.
pub(crate) struct Bench {
    pub(crate) mock: Mock,
    submitter: Submitter,
}

impl Bench {
    pub(crate) fn new(kind: Kind) -> Self {
        let builder = Mock::builder();
        let builder = match kind {
            Kind::NpuWakingEarly => builder.option("early_wake", 1),
            Kind::NpuWithoutNotification => builder.option("notifications", 0),
            Kind::WindowsGpu => builder.machine(Machine::StrixHaloWindows),
            _ => builder,
        };
        let mock = builder.build().unwrap();
        let submitter = Submitter::new(&mock, kind).unwrap();
        Self { mock, submitter }
    }

    pub(crate) fn submit(&mut self) -> Event {
        match &mut self.submitter {
            Submitter::Npu(queue, program) => queue.submit(&[program]),
            Submitter::Stream(stream, buffer) => stream.fill(buffer, 7),
            // SAFETY: there are no packets.
            Submitter::Aql(queue) => unsafe { queue.submit(&[], &[]) },
        }
        .unwrap()
    }

    /// Closes the queue, and checks that no rule was broken and nothing is left.
    #[track_caller]
    pub(crate) fn finish(self) {
        drop(self.submitter);
        self.mock.assert_clean();
    }
}

impl Submitter {
    fn new(mock: &Mock, kind: Kind) -> amdf::Result<Self> {
        let fabric = mock.open()?;
        let stream = |engine| {
            let gpu = fabric.open_gpu()?;
            let stream = Stream::builder(&gpu).engine(engine).build()?;
            Ok(Self::Stream(Box::new(stream), Buffer::zeroed(&gpu, 4)?))
        };
        match kind {
            Kind::Sdma | Kind::WindowsGpu => stream(CommandType::SDMA),
            Kind::Pm4 => stream(CommandType::PM4),
            Kind::Aql => UserQueue::builder(&fabric.open_gpu()?, CommandType::AQL)
                .build()
                .map(Self::Aql),
            Kind::Npu | Kind::NpuWakingEarly | Kind::NpuWithoutNotification => {
                let context = Context::new(&fabric.open_npu()?)?;
                let noop = Transaction::builder(context.geometry()?).noop().build()?;
                Ok(Self::Npu(Box::new(context.queue()?), context.load(&noop)?))
            }
        }
    }
}

#[track_caller]
pub(crate) fn eventually(what: &str, holds: impl Fn() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < PATIENCE, "never happened: {what}");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// Whether this process runs only the test `name`. If not, that test has now passed in one that
/// does. For tests that look at the whole process.
#[track_caller]
pub(crate) fn runs_alone(name: &str) -> bool {
    const MARK: &str = "AMDF_TEST_RUNS_ALONE";
    if std::env::var_os(MARK).is_some() {
        return true;
    }
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .args(["--exact", name])
        .env(MARK, "1")
        .output()
        .unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("ok. 1 passed"), "{report}");
    false
}

/// How many of the process's `/proc/self/FOLDER` entries pass `filter`.
fn count_in(folder: &str, filter: impl Fn(&std::path::Path) -> bool) -> usize {
    let entries = std::fs::read_dir(format!("/proc/self/{folder}")).unwrap();
    entries.flatten().filter(|e| filter(&e.path())).count()
}

pub(crate) fn open_eventfds() -> usize {
    count_in("fd", |fd| {
        std::fs::read_link(fd).is_ok_and(|file| file.as_os_str() == "anon_inode:[eventfd]")
    })
}

pub(crate) fn watching_threads() -> usize {
    count_in("task", |task| {
        std::fs::read_to_string(task.join("comm")).is_ok_and(|name| name == "amdf-watch\n")
    })
}

//! Where the time of a pipeline goes.

use std::fmt;
use std::time::{Duration, Instant};

use super::text::printable;

/// The named stages of a pipeline, each summed over all its runs. It prints as a table.
///
/// ```
/// # let gpu = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?.open_gpu()?;
/// use amdf::{Buffer, Stream, profile::Stages};
///
/// let mut stream = Stream::new(&gpu)?;
/// let mut buffer = Buffer::<u8>::zeroed(&gpu, 4096)?;
/// let mut stages = Stages::new();
/// for frame in [&[1; 1000][..], &[2; 3000]] {
///     stages.stage("upload").run(|stage| {
///         let target = buffer.slice_mut(..frame.len())?;
///         let (_, interval) = stream.timed(|stream| stream.upload(frame, target))?;
///         stage.add_device_time(interval.duration());
///         stage.count("bytes", frame.len() as u64);
///         Ok::<_, amdf::Error>(())
///     })?;
/// }
/// let bytes = &stages.stage("upload").counters()[0];
/// assert_eq!((bytes.total(), bytes.max()), (4000, 3000));
/// println!("{stages}");
/// # Ok::<(), amdf::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Stages(Vec<Stage>);

impl Stages {
    /// Starts with no stages.
    pub fn new() -> Self {
        Self::default()
    }

    /// The stage called `name`, which is added if it is new. Only that allocates.
    pub fn stage(&mut self, name: &str) -> &mut Stage {
        let new = || Stage {
            name: name.to_owned(),
            runs: 0,
            host_time: Duration::ZERO,
            device_time: DeviceTime::Absent,
            counters: Vec::new(),
        };
        find_or_add(&mut self.0, |stage| stage.name == name, new)
    }

    /// The stages, in the order in which they were added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &Stage> {
        self.0.iter()
    }
}

fn find_or_add<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: impl Fn() -> T) -> &mut T {
    let index = items.iter().position(is_it).unwrap_or_else(|| {
        items.push(new());
        items.len() - 1
    });
    &mut items[index]
}

/// One of the [`Stages`].
#[derive(Clone, Debug)]
pub struct Stage {
    name: String,
    runs: u64,
    host_time: Duration,
    device_time: DeviceTime,
    counters: Vec<Counter>,
}

#[derive(Clone, Copy, Debug)]
enum DeviceTime {
    Absent,
    Known(Duration),
    Unknown,
}

impl Stage {
    /// Counts one run, and adds the time that `work` takes on the calling thread.
    pub fn run<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let start = Instant::now();
        let value = work(self);
        self.host_time += start.elapsed();
        self.runs += 1;
        value
    }

    /// Adds time that a device measured, during the run or later. Passing `None` once makes the
    /// total unknown, since a partial sum would be mistaken for the whole.
    pub fn add_device_time(&mut self, time: Option<Duration>) {
        let total = match self.device_time {
            DeviceTime::Absent => time,
            DeviceTime::Known(total) => time.and_then(|time| total.checked_add(time)),
            DeviceTime::Unknown => None,
        };
        self.device_time = total.map_or(DeviceTime::Unknown, DeviceTime::Known);
    }

    /// Adds `value` to the counter called `name`.
    pub fn count(&mut self, name: &str, value: u64) {
        let new = || Counter {
            name: name.to_owned(),
            total: 0,
            max: 0,
        };
        let counter = find_or_add(&mut self.counters, |counter| counter.name == name, new);
        counter.total += u128::from(value);
        counter.max = counter.max.max(value);
    }

    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// How often it has [run](Self::run).
    pub fn runs(&self) -> u64 {
        self.runs
    }

    /// The host time of all runs, waiting included.
    pub fn host_time(&self) -> Duration {
        self.host_time
    }

    /// The device time of all runs; `None` if there is none, or any of it is unknown.
    pub fn device_time(&self) -> Option<Duration> {
        match self.device_time {
            DeviceTime::Known(total) => Some(total),
            DeviceTime::Absent | DeviceTime::Unknown => None,
        }
    }

    /// Its counters, in the order in which they were added.
    pub fn counters(&self) -> &[Counter] {
        &self.counters
    }

    fn cells(&self) -> [String; 5] {
        let device_time = match self.device_time {
            DeviceTime::Absent => "-".to_owned(),
            DeviceTime::Known(total) => milliseconds(total),
            DeviceTime::Unknown => "unknown".to_owned(),
        };
        let counter = |Counter { name, total, max }: &Counter| {
            format!("{} {total} (max {max})", printable(name))
        };
        let counters: Vec<_> = self.counters.iter().map(counter).collect();
        [
            printable(&self.name),
            self.runs.to_string(),
            milliseconds(self.host_time),
            device_time,
            counters.join(", "),
        ]
    }
}

/// Something that a [`Stage`] counts, such as bytes used or the capacity that held them.
#[derive(Clone, Debug)]
pub struct Counter {
    name: String,
    total: u128,
    max: u64,
}

impl Counter {
    /// Its name.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The sum of its values.
    pub fn total(&self) -> u128 {
        self.total
    }

    /// The largest of its values.
    pub fn max(&self) -> u64 {
        self.max
    }
}

fn milliseconds(time: Duration) -> String {
    let fraction = time.subsec_nanos() % 1_000_000;
    format!("{}.{fraction:06}", time.as_millis())
}

impl fmt::Display for Stages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let header = ["stage", "runs", "host ms", "device ms", "counters"].map(str::to_owned);
        let mut rows = vec![header];
        rows.extend(self.iter().map(Stage::cells));
        let [w0, w1, w2, w3] = [0, 1, 2, 3].map(|column| {
            let widths = rows.iter().map(|row| row[column].chars().count());
            // The most that a format width can be.
            widths.max().unwrap_or(0).min(u16::MAX.into())
        });
        for (index, [name, runs, host, device, counters]) in rows.iter().enumerate() {
            let line = format!("{name:w0$}  {runs:>w1$}  {host:>w2$}  {device:>w3$}  {counters}");
            let separator = if index == 0 { "" } else { "\n" };
            write!(f, "{separator}{}", line.trim_end())?;
        }
        Ok(())
    }
}

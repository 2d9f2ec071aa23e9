//! Safe, ordered GPU work over whichever queues the device has.

mod blank;
mod builder;
mod command_list;
#[cfg(feature = "kernels")]
mod compute;
#[cfg(feature = "async")]
mod future;
#[cfg(feature = "kernels")]
mod kernel;
mod lane;
mod ordering;
mod pending;
mod staging;
mod steps;
mod timestamp;

use std::{fmt, iter};

pub use builder::StreamBuilder;
use bytemuck::Pod;
pub use command_list::CommandList;
#[cfg(feature = "async")]
pub use future::PendingFuture;
#[cfg(feature = "kernels")]
pub use kernel::{Argument, Kernel, Launch, Module};
pub use pending::Pending;
pub(crate) use timestamp::{TimedWork, queue_clock};

use self::lane::Lane;
use self::ordering::Track;
use self::steps::Step;
use crate::error::Result;
use crate::fabric::Device;
use crate::gpu::Arena;
use crate::info::{CommandType, QueueFamily};
use crate::memory::{Buffer, Pool, Slice, SliceMut, Use, Uses};
use crate::queue::{Event, Progress};

/// Copies, fills and kernels on one GPU, run in the order they were asked for.
///
/// Each call returns once its work is queued, and waits only while the queue or the staging memory
/// is full. Buffers are borrowed for the call alone and protect themselves from then on. Work on
/// other streams and queues that conflicts over a buffer is waited for: on the GPU where it can
/// be, and on the calling thread otherwise.
///
/// Dropping a stream waits for its work [for a bounded time](crate::FabricBuilder::drop_timeout).
///
/// ```
/// # let fabric = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?;
/// use amdf::{Buffer, Stream};
///
/// let gpu = fabric.open_gpu()?;
/// let mut stream = Stream::new(&gpu)?;
/// let source = Buffer::from_slice(&gpu, &[1u32, 2, 3, 4])?;
/// let mut target = Buffer::zeroed(&gpu, 6)?;
///
/// stream.copy(&source, target.slice_mut(..4)?)?;
/// stream.fill(target.slice_mut(4..)?, 9)?;
/// stream.synchronize()?;
/// assert_eq!(target.view(..)?, [1, 2, 3, 4, 9, 9]);
/// # Ok::<(), amdf::Error>(())
/// ```
pub struct Stream {
    options: StreamBuilder,
    main: Lane,
    /// PM4 beside SDMA, made on first use.
    second: Option<Lane>,
    #[cfg(feature = "kernels")]
    compute: Option<compute::Compute>,
    /// The queue that has the stream's last work, and so comes after all the rest.
    current: Track,
    /// Every byte value, for fills to copy their unaligned ends from. Made on first use.
    byte_table: Option<Buffer>,
    /// Made on first use.
    uploads: Option<Arena>,
    /// Made on first use.
    read_backs: Option<Pool>,
    timing: timestamp::Timing,
    #[cfg(feature = "kernels")]
    launch_uses: crate::memory::UseScratch,
}

impl Stream {
    /// Makes a stream on `gpu`.
    ///
    /// # Errors
    ///
    /// As for [`StreamBuilder::build`].
    pub fn new(gpu: &Device) -> Result<Self> {
        Self::builder(gpu).build()
    }

    /// Starts a stream with a chosen engine, priority or staging size.
    pub fn builder(gpu: &Device) -> StreamBuilder {
        StreamBuilder::new(gpu)
    }

    fn with_engine(options: StreamBuilder, engine: CommandType) -> Result<Self> {
        Ok(Self {
            main: Lane::new(&options.device, engine, options.priority)?,
            options,
            second: None,
            #[cfg(feature = "kernels")]
            compute: None,
            current: Track::Main,
            byte_table: None,
            #[cfg(feature = "kernels")]
            launch_uses: Default::default(),
            uploads: None,
            read_backs: None,
            timing: Default::default(),
        })
    }

    /// The GPU that it runs on.
    pub fn device(&self) -> Device {
        self.gpu().clone()
    }

    pub(crate) fn gpu(&self) -> &Device {
        &self.options.device
    }

    /// The family of the queue that moves its bytes.
    pub fn family(&self) -> &QueueFamily {
        &self.main.family
    }

    /// Copies `source` to `target`, at any size and alignment.
    ///
    /// # Errors
    ///
    /// If their lengths differ, if either was not made for this GPU or lacks the permission, if
    /// the work that wrote `source` failed, or if the stream has. A long transfer takes several
    /// submissions, so part of `target` may be written even then.
    #[inline]
    pub fn copy<'s, 't, T: Pod>(
        &mut self,
        source: impl Into<Slice<'s, T>>,
        target: impl Into<SliceMut<'t, T>>,
    ) -> Result<Event> {
        let (source, target) = (source.into().inner, target.into().inner);
        let copy = steps::copy(&self.gpu().0, source, target, size_of::<T>())?;
        if target.len == 0 {
            return Ok(self.record());
        }
        self.clear_blank(source)?;
        // SAFETY: the copy reads `source` and writes `target`.
        self.overwrite(target, |stream| unsafe {
            stream.run(iter::once(copy), Uses::new(&[source, target]))
        })
    }

    /// Sets every element of `target` to `value`, at any size and alignment.
    ///
    /// # Errors
    ///
    /// As for [`copy`](Self::copy). A value whose bytes do not repeat every four is spread by
    /// copying, for which the GPU must be allowed to read `target` too.
    pub fn fill<'t, T: Pod>(
        &mut self,
        target: impl Into<SliceMut<'t, T>>,
        value: T,
    ) -> Result<Event> {
        let (target, element) = (target.into().inner, bytemuck::bytes_of(&value));
        target.storage.require_permission(&self.gpu().0, true)?;
        if target.len == 0 {
            return Ok(self.record());
        }
        if steps::fill_reads_target(element) {
            target.storage.require_permission(&self.gpu().0, false)?;
        }
        self.overwrite(target, |stream| stream.fill_bytes(target, element))
    }

    /// `target` writes, unless it is blank and `element` is zero.
    fn fill_bytes(&mut self, target: Use<'_>, element: &[u8]) -> Result<Event> {
        let address = target.address(&self.gpu().0)?;
        // SAFETY: the steps touch only `target`. Readers that clear blank memory at once all write
        // the zeros that it counts as holding.
        unsafe {
            self.run_steps(
                || steps::fill(address, target.len as u64, element),
                Uses::new(&[target]),
            )
        }
    }

    /// # Safety
    ///
    /// The steps touch memory only as `uses` declare.
    unsafe fn run_steps<Steps: Iterator<Item = Step>>(
        &mut self,
        steps: impl Fn() -> Steps,
        uses: Uses<'_>,
    ) -> Result<Event> {
        if !steps().any(|step| matches!(step, Step::Byte { .. })) {
            // SAFETY: the caller's.
            return unsafe { self.run(steps().map(|step| step.op(0)), uses) };
        }
        let table = match self.byte_table.take() {
            Some(table) => table,
            None => Buffer::from_slice(self.gpu(), &Vec::from_iter(0..=u8::MAX))?,
        };
        let own = [Use::reading(&table.storage)];
        let uses = uses.and(&own);
        let outcome = table.device_address(self.gpu()).and_then(|address| {
            // SAFETY: the caller's, and single bytes are read from the table.
            unsafe { self.run(steps().map(|step| step.op(address)), uses) }
        });
        self.byte_table = Some(table);
        outcome
    }

    /// The end of all work asked for so far. It costs nothing.
    #[inline]
    pub fn record(&self) -> Event {
        self.last()
    }

    /// [`Event::poll`], without the lock that keeps a queue from closing under a lone event.
    #[inline]
    pub fn poll(&self, event: Event) -> Result<Progress> {
        self.main.poll(event)
    }

    /// Sleeps until all work asked for so far has finished.
    ///
    /// # Errors
    ///
    /// As for [`Event::wait`].
    #[inline]
    pub fn synchronize(&self) -> Result<()> {
        self.main.wait(self.last())
    }

    /// Waits for the work as dropping does, destroys the queues, and returns the outcome.
    ///
    /// # Errors
    ///
    /// The failure of its work or of its teardown, or [`TimedOut`](crate::ErrorKind::TimedOut) if
    /// it had to be leaked.
    pub fn close(self) -> Result<()> {
        let outcome = self
            .main
            .close()
            .and(self.second.map_or(Ok(()), Lane::close));
        #[cfg(feature = "kernels")]
        let outcome = outcome.and(self.compute.map_or(Ok(()), compute::Compute::close));
        outcome
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream")
            .field("engine", &self.family().command_type)
            .field("last", &self.last())
            .finish_non_exhaustive()
    }
}

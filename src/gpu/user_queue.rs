//! A GPU queue whose ring the program writes.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::fence::FencedQueue;
use super::ring::Protocol;
use super::{Dialect, UserQueueBuilder};
use crate::abi::{self, Keep};
use crate::error::{Error, ErrorKind, Result};
use crate::fabric::Device;
use crate::format::aql;
use crate::info::{CommandType, QueueFamily, RingAddresses, RingStatus, UserQueueInfo};
use crate::memory::{Binding, Uses};
use crate::native::{AMDF_GPU_AQL_QUEUE_FORMAT_VERSION_1, amdf_user_queue_t};
use crate::queue::{Backoff, Event, Progress, Tracker};

const AQL_PACKET_DWORDS: usize = 16;

/// An SDMA, PM4 or AQL queue that takes packets through a ring, with no system call.
///
/// It places packets around the ring's end, publishes them with the right fences, and ends each
/// submission with cache work and a completion fence of its own. Dropping it waits for its work
/// [for a bounded time](crate::FabricBuilder::drop_timeout).
///
/// ```
/// # let gpu = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?.open_gpu()?;
/// use amdf::{Buffer, format::sdma, gpu::UserQueue, info::CommandType, memory::Binding};
///
/// let mut queue = UserQueue::builder(&gpu, CommandType::SDMA).build()?;
/// let encoder = sdma::Encoder::new(queue.family().format_features())?;
/// let mut buffer = Buffer::<u32>::zeroed(&gpu, 4)?;
///
/// let mut packets: Vec<u32> = encoder.acquire().into_iter().flatten().collect();
/// packets.extend(encoder.fill(buffer.device_address(&gpu)?, 7, 16)?.flatten());
/// // SAFETY: the packets write the 16 bytes of `buffer` and nothing else.
/// unsafe { queue.submit(&packets, &[Binding::write(&mut buffer)]) }?.wait()?;
/// assert_eq!(buffer.view(..)?, [7; 4]);
/// # Ok::<(), amdf::Error>(())
/// ```
#[doc(alias = "amdf_user_queue_t")]
pub struct UserQueue {
    pub(crate) tracker: Tracker<FencedQueue>,
    language: Language,
    /// The packets that end a submission. Reused, so that submitting does not allocate.
    ending: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) enum Language {
    Transfer(Dialect),
    Aql(aql::Encoder),
}

impl Language {
    pub(super) fn new(device: &abi::Device, family: &QueueFamily) -> Result<Self> {
        match (family.command_type, family.format_version) {
            (CommandType::AQL, AMDF_GPU_AQL_QUEUE_FORMAT_VERSION_1) => {
                Ok(Self::Aql(aql::Encoder::new(family.format_features)))
            }
            _ => Dialect::new(device, family).map(Self::Transfer),
        }
    }
}

/// What to do when the ring has no room.
#[derive(Clone, Copy, PartialEq, Eq)]
enum WhenFull {
    Refuse,
    Wait,
}

impl UserQueue {
    /// Starts a queue of `gpu`'s family for `command_type`.
    pub fn builder(gpu: &Device, command_type: CommandType) -> UserQueueBuilder {
        UserQueueBuilder::new(gpu, command_type)
    }

    pub(super) fn over(
        native: Arc<abi::UserQueue>,
        device: &Device,
        language: Language,
    ) -> Result<Self> {
        Ok(Self {
            tracker: Tracker::new(FencedQueue::new(native, device)?, &device.0),
            language,
            ending: Vec::with_capacity(Dialect::MAX_END_DWORDS),
        })
    }

    fn native(&self) -> &Arc<abi::UserQueue> {
        &self.tracker.engine().native
    }

    /// The GPU that it belongs to.
    pub fn device(&self) -> Device {
        Device(Arc::clone(self.tracker.device()))
    }

    /// Its family, whose format features choose the packet encodings.
    pub fn family(&self) -> &QueueFamily {
        &self.tracker.device().endpoint().families[self.info().family_ordinal as usize]
    }

    /// What it was granted.
    #[doc(alias = "user_queue_query_info")]
    pub fn info(&self) -> &UserQueueInfo {
        &self.native().info
    }

    /// The most dwords that one [`submit`](Self::submit) takes.
    #[inline]
    pub fn max_dwords(&self) -> usize {
        Protocol::max_dwords(self.native().ring()) - Dialect::MAX_END_DWORDS
    }

    /// Another producer on this multi-producer queue, for another thread. Producers publish without
    /// a lock, each has events of its own, and the ring lives until the last is gone.
    ///
    /// # Errors
    ///
    /// Unless the queue was built [`multi_producer`](UserQueueBuilder::multi_producer).
    pub fn producer(&self) -> Result<Self> {
        if !self.info().multi_producer {
            return Err(Error::unsupported(
                "the queue was not built for several producers",
            ));
        }
        Self::over(Arc::clone(self.native()), &self.device(), self.language)
    }

    /// Publishes `packets` and protects the buffers that they use until they have finished.
    ///
    /// What follows the packets writes the GPU's caches back. Acquiring, which makes others' writes
    /// visible, is for the packets to do.
    ///
    /// # Errors
    ///
    /// Nothing is published on an error. It is [`Busy`](ErrorKind::Busy) while the ring is full or
    /// unfinished work on another queue conflicts with a binding, and
    /// [`OutOfRange`](ErrorKind::OutOfRange) past [`max_dwords`](Self::max_dwords).
    ///
    /// # Safety
    ///
    /// `packets` are whole packets of the queue's format. They, and all that they start, read and
    /// write memory only as `bindings` declare, and are over when the queue has drained. Memory
    /// without a host view is not cleared here: they must set it before anything reads it.
    #[inline]
    #[doc(alias = "user_queue_mapping_flush")]
    pub unsafe fn submit(&mut self, packets: &[u32], bindings: &[Binding<'_>]) -> Result<Event> {
        let uses = Uses::of_bindings(bindings);
        // SAFETY: the caller's.
        unsafe { self.publish(packets, uses, WhenFull::Refuse) }
    }

    /// [`submit`](Self::submit), waiting for room in the ring.
    ///
    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    #[inline]
    pub(crate) unsafe fn submit_or_wait(
        &mut self,
        packets: &[u32],
        uses: Uses<'_>,
    ) -> Result<Event> {
        // SAFETY: the caller's.
        unsafe { self.publish(packets, uses, WhenFull::Wait) }
    }

    /// Says that the next submission waits, on the device, for `event` through `fence`.
    pub(crate) fn depend_on(&mut self, event: Event, fence: Option<Keep>) {
        let engine = self.tracker.engine();
        engine.dependencies.add(engine.issued() + 1, event, fence);
    }

    /// # Safety
    ///
    /// As for [`submit`](Self::submit).
    #[inline]
    unsafe fn publish(
        &mut self,
        packets: &[u32],
        uses: Uses<'_>,
        when_full: WhenFull,
    ) -> Result<Event> {
        let point = self.tracker.engine().issued() + 1;
        let protocol = self.encode_ending(packets.len(), point)?;
        let parts = [packets, &self.ending];
        let mut backoff = Backoff::new(None);
        loop {
            let submitted = self.tracker.try_submit(uses, |queue| {
                queue.set_issued(point);
                // SAFETY: the caller vouches for the packets, whose marks keep what they use. The
                // ending touches only the fence. `&mut self` is this producer's one way in.
                let published = unsafe { protocol.publish(queue.native.ring(), parts) };
                if !matches!(published, Ok(true)) {
                    queue.set_issued(point - 1);
                }
                Ok(published?.then_some(point))
            })?;
            match submitted {
                Some(event) => return Ok(event),
                None if when_full == WhenFull::Refuse => return Err(self.full()),
                None => self.tracker.refresh()?,
            }
            backoff.pause();
        }
    }

    /// A ring that is full because the queue has failed will never have room.
    #[cold]
    fn full(&self) -> Error {
        let busy =
            || Error::new(ErrorKind::Busy, "the ring is full").with_hint("wait for earlier work");
        self.tracker.refresh().err().unwrap_or_else(busy)
    }

    #[inline]
    fn encode_ending(&mut self, dwords: usize, point: u64) -> Result<Protocol> {
        if dwords > self.max_dwords() {
            let most = self.max_dwords();
            let message = format!("this ring takes {most} dwords at once, not {dwords}");
            return Err(Error::out_of_range(message));
        }
        let (fence, multi_producer) = (self.tracker.engine().address, self.info().multi_producer);
        let ending = &mut self.ending;
        ending.clear();
        match self.language {
            Language::Transfer(dialect) => {
                dialect.release(ending);
                dialect.signal(fence, point as u32, ending)?;
                dialect.pad(dwords + ending.len(), ending);
                Ok(match dialect {
                    Dialect::Sdma(_) => Protocol::Sdma,
                    Dialect::Pm4(encoder) => Protocol::Pm4(encoder),
                })
            }
            Language::Aql(_) if !dwords.is_multiple_of(AQL_PACKET_DWORDS) => Err(Error::invalid(
                format!("{dwords} dwords are no whole number of AQL packets"),
            )),
            Language::Aql(encoder) => {
                ending.extend(encoder.barrier_and(aql::Header::SYSTEM, &[], fence)?);
                Ok(Protocol::Aql { multi_producer })
            }
        }
    }

    /// [`Event::poll`], without the lock that keeps a queue from closing under a lone event.
    #[inline]
    pub fn poll(&self, event: Event) -> Result<Progress> {
        self.tracker.poll(event)
    }

    /// Sleeps until all that this producer submitted has finished.
    ///
    /// # Errors
    ///
    /// As for [`Event::wait`].
    #[inline]
    pub fn synchronize(&self) -> Result<()> {
        self.tracker.wait(self.tracker.last())
    }

    /// How far the ring is written and consumed.
    ///
    /// # Errors
    ///
    /// The queue's failure.
    #[doc(alias = "user_queue_query_status")]
    pub fn ring_status(&self) -> Result<RingStatus> {
        self.tracker.refresh()?;
        self.native().status().map(|(_, status)| status)
    }

    /// Sleeps until the ring is consumed up to `index`, in the units of [`RingStatus`], and says
    /// whether that happened within `timeout`. Consumed packets may still be running.
    ///
    /// # Errors
    ///
    /// The queue's failure, or if `index` has not been published.
    #[doc(alias = "user_queue_wait_consumed")]
    pub fn wait_consumed(&self, index: u64, timeout: Duration) -> Result<bool> {
        let mut backoff = Backoff::new(Some(timeout));
        while !self.native().wait_consumed(index, Duration::ZERO)? {
            if !backoff.pause() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// Where code on the queue's own GPU can publish to the ring. That code must not do so while
    /// the host submits, and its work counts as finished with the host's next submission.
    ///
    /// # Errors
    ///
    /// Unless the queue was built [`device_producer`](UserQueueBuilder::device_producer).
    #[doc(alias = "user_queue_mapping_query_info")]
    pub fn device_ring(&self) -> Result<RingAddresses> {
        self.native().device_ring()
    }

    /// The raw queue. It stays owned by this crate: do not destroy it or publish to it.
    pub fn native_handle(&self) -> *mut amdf_user_queue_t {
        self.native().raw()
    }

    /// Waits for the work as dropping does, destroys the queue, and returns the outcome.
    ///
    /// # Errors
    ///
    /// The failure of its work or of its teardown, or [`TimedOut`](ErrorKind::TimedOut) if it had
    /// to be leaked.
    #[doc(alias = "user_queue_destroy", alias = "user_queue_mapping_destroy")]
    pub fn close(self) -> Result<()> {
        self.tracker.close()
    }
}

impl fmt::Debug for UserQueue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("UserQueue")
            .field("info", self.info())
            .field("last", &self.tracker.last())
            .finish_non_exhaustive()
    }
}

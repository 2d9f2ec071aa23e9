//! A stream's SDMA or PM4 queue, of whichever kind the GPU has.

use crate::error::{Error, Result, Status};
use crate::fabric::Device;
use crate::gpu::{self, Arena, Dialect, KernelQueue, Op, UserQueue, UserQueueBuilder};
use crate::info::{CommandType, Permissions, Priority, PublicationModes, QueueFamily, QueueRoles};
use crate::memory::{Buffer, Uses};
use crate::queue::{Backoff, Event, Order, Progress};

/// Room for a few thousand small copies, unless the family wants another size.
const RING_BYTES: u64 = 64 << 10;
const COMMAND_ARENA_BYTES: usize = 256 << 10;

enum Queue {
    User(UserQueue),
    Kernel {
        queue: KernelQueue,
        commands: Box<Arena>,
    },
}

pub(super) struct Lane {
    queue: Queue,
    dialect: Dialect,
    pub(super) family: QueueFamily,
    /// The submission being encoded. Reused, so that submitting does not allocate.
    words: Vec<u32>,
    max_dwords: usize,
}

/// The family of `command_type`, if a lane can be made of it.
pub(super) fn transfer_family(device: &Device, command_type: CommandType) -> Result<&QueueFamily> {
    let family = gpu::family(
        device,
        command_type,
        PublicationModes::USER | PublicationModes::KERNEL,
    )?;
    if !family.roles.contains(QueueRoles::TRANSFER) {
        return Err(Error::unsupported(format!(
            "this GPU's {command_type} queues move no bytes"
        )));
    }
    Dialect::new(&device.0, family).map(|_| family)
}

/// Starts a stream's queue of `family`, with `priority` if the family has it.
pub(super) fn user_queue_builder(
    device: &Device,
    family: &QueueFamily,
    priority: Priority,
) -> UserQueueBuilder {
    let ring_bytes = RING_BYTES
        .min(family.max_ring_bytes)
        .max(family.min_ring_bytes);
    let builder = UserQueue::builder(device, family.command_type).ring_bytes(ring_bytes);
    match gpu::has_priority(family, priority) {
        true => builder.priority(priority),
        false => builder,
    }
}

impl Lane {
    pub(super) fn new(
        device: &Device,
        command_type: CommandType,
        priority: Priority,
    ) -> Result<Self> {
        let family = transfer_family(device, command_type)?;
        let (queue, max_dwords) = if family.publication_modes.contains(PublicationModes::USER) {
            let queue = user_queue_builder(device, family, priority).build()?;
            let max_dwords = queue.max_dwords();
            (Queue::User(queue), max_dwords)
        } else {
            let executable = Permissions::READ_WRITE | Permissions::EXECUTE;
            let builder = Buffer::builder(&device.fabric()).device_with(device, executable);
            let commands = Box::new(Arena::new(builder, COMMAND_ARENA_BYTES)?);
            let max_dwords = commands.max_piece() / 4 - Dialect::MAX_END_DWORDS;
            let queue = KernelQueue::builder(device, command_type).build()?;
            (Queue::Kernel { queue, commands }, max_dwords)
        };
        Ok(Self {
            queue,
            dialect: Dialect::new(&device.0, family)?,
            family: family.clone(),
            words: Vec::new(),
            // A long submission gains nothing, and has to wait for more of the ring.
            max_dwords: max_dwords.min(RING_BYTES as usize / 16),
        })
    }

    /// Only a user queue can wait on the device: the driver's cache work brackets a submission.
    pub(super) fn user_queue(&mut self) -> Option<&mut UserQueue> {
        match &mut self.queue {
            Queue::User(queue) => Some(queue),
            Queue::Kernel { .. } => None,
        }
    }

    #[inline]
    pub(super) fn last(&self) -> Event {
        match &self.queue {
            Queue::User(queue) => queue.tracker.last(),
            Queue::Kernel { queue, .. } => queue.tracker.last(),
        }
    }

    #[inline]
    pub(super) fn order(&mut self) -> &mut Order {
        match &mut self.queue {
            Queue::User(queue) => queue.tracker.order(),
            Queue::Kernel { queue, .. } => queue.tracker.order(),
        }
    }

    #[inline]
    pub(super) fn poll(&self, event: Event) -> Result<Progress> {
        match &self.queue {
            Queue::User(queue) => queue.poll(event),
            Queue::Kernel { queue, .. } => queue.poll(event),
        }
    }

    #[inline]
    pub(super) fn wait(&self, event: Event) -> Result<()> {
        match &self.queue {
            Queue::User(queue) => queue.tracker.wait(event),
            Queue::Kernel { queue, .. } => queue.tracker.wait(event),
        }
    }

    /// Runs `ops` in as many submissions as they need, waiting while the queue is full.
    ///
    /// # Safety
    ///
    /// `ops` touch memory only as `uses` declare, or memory that outlives them by other means.
    #[inline]
    pub(super) unsafe fn run(
        &mut self,
        ops: impl IntoIterator<Item = Op>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        self.begin();
        for op in ops {
            let mut rest = Some(op);
            while let Some((packet, more)) = rest.map(|op| op.split(self.dialect.packet_bytes())) {
                if self.words.len() + Dialect::MAX_OP_DWORDS > self.max_dwords {
                    // SAFETY: the caller's.
                    unsafe { self.submit(uses) }?;
                    self.begin();
                }
                self.dialect.encode(packet, &mut self.words)?;
                rest = more;
            }
        }
        // SAFETY: the caller's.
        unsafe { self.submit(uses) }
    }

    #[inline]
    fn begin(&mut self) {
        self.words.clear();
        self.dialect.acquire(&mut self.words);
    }

    /// # Safety
    ///
    /// As for `run`, of the ops in `words`.
    #[inline]
    unsafe fn submit(&mut self, uses: Uses<'_>) -> Result<Event> {
        let (queue, commands) = match &mut self.queue {
            // SAFETY: the caller's; the encoder makes whole packets.
            Queue::User(queue) => return unsafe { queue.submit_or_wait(&self.words, uses) },
            Queue::Kernel { queue, commands } => (queue, commands),
        };
        self.dialect.release(&mut self.words);
        self.dialect.pad(self.words.len(), &mut self.words);
        // SDMA without cache packets can have nothing to say, and the driver takes no empty buffer.
        if self.words.is_empty() {
            self.dialect.encode(Op::Order, &mut self.words)?;
        }
        let bytes: &[u8] = bytemuck::cast_slice(&self.words);
        let offset = commands.push(bytes)?;
        let mut backoff = Backoff::new(None);
        let outcome = loop {
            let idle = queue.tracker.last().has_retired();
            // SAFETY: the caller's; `release` ends the commands, and the arena holds them.
            match unsafe { queue.submit_uses(commands.piece(offset, bytes.len()), uses) } {
                Err(error) if error.is(Status::BUSY) && !idle => queue.tracker.refresh()?,
                outcome => break outcome,
            }
            backoff.pause();
        };
        commands.hold_until(queue.tracker.last());
        outcome
    }

    pub(super) fn close(self) -> Result<()> {
        match self.queue {
            Queue::User(queue) => queue.close(),
            Queue::Kernel { queue, .. } => queue.close(),
        }
    }
}

//! A stream's AQL queue, which runs its kernels.

use super::kernel::Passed;
use super::steps::Step;
use super::transfer_queue::{TransferQueue, user_queue_builder};
use super::{Argument, Kernel, Launch, StreamBuilder};
use crate::error::{Error, ErrorKind, Result};
use crate::format::aql::{self, Header, Signal};
use crate::format::code_object::ArgumentValue;
use crate::format::pm4;
use crate::gpu::{self, Arena, Op, UserQueue, WhenFull};
use crate::info::{CommandType, GpuInfo, MemoryFlags, Permissions, PublicationModes, QueueFamily};
use crate::memory::{Buffer, Uses};
use crate::native::AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS;
use crate::queue::{Event, Order};

/// Room for four of the largest blocks of kernel arguments.
const ARENA_BYTES: usize = 256 << 10;

/// One launch of a kernel.
pub(super) struct Dispatch<'a> {
    pub(super) kernel: &'a Kernel,
    pub(super) size: Launch,
    pub(super) arguments: &'a [Argument<'a>],
    /// The address of a timer's signal block, which firmware writes the start and end into.
    pub(super) signal: Option<u64>,
}

pub(super) fn times_dispatches(family: &QueueFamily) -> bool {
    family.format_features & AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS != 0
}

pub(super) struct ComputeQueue {
    queue: UserQueue,
    encoder: aql::Encoder,
    gpu: GpuInfo,
    /// Kernel arguments, signals, and PM4 packets that AQL packets point to.
    arena: Arena,
    /// The modules whose code this queue has cleared from the instruction caches, by load number.
    /// Other code may have had their addresses before.
    fresh: Vec<u64>,
}

impl ComputeQueue {
    pub(super) fn new(options: &StreamBuilder, scratch_bytes: u32) -> Result<Self> {
        let device = &options.device;
        let family = gpu::family(device, CommandType::AQL, PublicationModes::USER)?;
        let mut builder = user_queue_builder(device, family, options.priority)
            .scratch_bytes_per_item(scratch_bytes);
        // There is no switching them on later, and only a dispatch with a signal pays for them.
        if times_dispatches(family) {
            builder = builder.dispatch_timestamps();
        }
        let memory = Buffer::builder(&device.fabric())
            .device_with(device, Permissions::READ_WRITE | Permissions::EXECUTE)
            .with_access_flags(MemoryFlags::QUEUE_STORAGE)
            .coherent();
        Ok(Self {
            arena: Arena::new(memory, ARENA_BYTES)?,
            encoder: aql::Encoder::new(family.format_features),
            gpu: device.0.endpoint().gpu.clone()?,
            queue: builder.build()?,
            fresh: Vec::new(),
        })
    }

    pub(super) fn last(&self) -> Event {
        self.queue.tracker.last()
    }

    pub(super) fn order(&mut self) -> &mut Order {
        self.queue.tracker.order()
    }

    pub(super) fn family(&self) -> &QueueFamily {
        self.queue.family()
    }

    /// The most private memory that a work-item can have here.
    pub(super) fn scratch_bytes(&self) -> u32 {
        self.queue.info().scratch_bytes_per_item
    }

    /// Submits `dispatch`. If it has no signal of its own, it completes `trace_signal`.
    ///
    /// # Safety
    ///
    /// The kernel touches memory only as `uses` declare. They hold its code, its buffers, which
    /// this GPU can reach, and the signal, which is armed and lies in coherent queue storage.
    pub(super) unsafe fn launch(
        &mut self,
        dispatch: &Dispatch<'_>,
        trace_signal: Option<u64>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        let Dispatch {
            kernel,
            size,
            arguments,
            signal,
        } = *dispatch;
        let (info, device) = (kernel.info(), &kernel.module.0.device.0);
        self.invalidate_instructions(kernel)?;

        let values = arguments.iter().map(|argument| match &argument.0 {
            Passed::Buffer(binding) => {
                let address = binding.inner.address(device);
                ArgumentValue::Buffer(address.expect("its access was checked"))
            }
            Passed::Other(value) => *value,
        });
        let write = |piece: &mut [u8]| {
            info.write_kernargs(size.grid, size.shared_bytes, values, piece)
                .map_err(|error| Error::caused_by(ErrorKind::InvalidArgument, error))
        };
        let alignment = info.kernarg_alignment() as usize;
        let (offset, group_bytes) = self
            .arena
            .push_with(info.kernarg_bytes(), alignment, write)?;
        if u64::from(group_bytes) > self.gpu.lds_bytes {
            let most = self.gpu.lds_bytes;
            let message =
                format!("a workgroup has {most} bytes of shared memory, not {group_bytes}");
            return Err(Error::out_of_range(message));
        }
        #[cfg(feature = "mock")]
        kernel.declare_to_mock(self.address(offset)?, uses);
        let packet = aql::Dispatch::new(
            kernel.descriptor_address(),
            self.address(offset)?,
            size.grid,
        )
        .with_private_bytes(info.private_bytes())
        .with_group_bytes(group_bytes);
        let signal = signal.or(trace_signal).unwrap_or(0);
        let packet = self.encoder.dispatch(Header::SYSTEM, packet, signal)?;
        // SAFETY: the caller promises that the kernel touches only `uses`, and its arguments are
        // the arena's newest piece.
        unsafe { self.publish(&packet, uses) }
    }

    /// Puts later work after all that `transfers` has so far. AQL can wait only for a signal, so
    /// `transfers` is given a store that completes one.
    pub(super) fn follow(&mut self, transfers: &mut TransferQueue) -> Result<()> {
        let last = transfers.last();
        if last.known_progress()?.is_done() {
            return Ok(());
        }
        if !transfers.is_user_queue() {
            return last.wait();
        }
        let armed = Signal::encode(1);
        let offset = self.arena.push(&armed)?;
        let signal = self.address(offset)?;
        let target = signal + Signal::VALUE_OFFSET as u64;
        let store = Step::Op(Op::Store { target, value: 0 });
        let piece = self.arena.piece(offset, armed.len());
        // SAFETY: the store is to the piece, which the arena holds until the store and its reader
        // are over, and which the host does not touch meanwhile.
        let stored = unsafe { transfers.submit(&[store], None, Uses::new(&[piece])) };
        self.arena.hold_until(transfers.last());
        let stored = stored?;

        let barrier = self.encoder.barrier_and(Header::SYSTEM, &[signal], 0)?;
        self.queue.depend_on(stored, None);
        // SAFETY: the barrier only reads the signal, which is the arena's newest piece.
        unsafe { self.publish(&barrier, Uses::NONE) }?;
        self.order().add(stored);
        Ok(())
    }

    /// The GPU's address of the arena's piece at `offset`.
    fn address(&self, offset: usize) -> Result<u64> {
        self.arena
            .piece(offset, 0)
            .address(self.queue.tracker.device())
    }

    /// Submits `packet`, and holds the arena's newest piece until it is over.
    ///
    /// # Safety
    ///
    /// The packet touches only that piece, and memory as `uses` declare.
    unsafe fn publish(&mut self, packet: &[u32; 16], uses: Uses<'_>) -> Result<Event> {
        let arena = [self.arena.piece(0, 0)];
        // SAFETY: the caller promises that the packet touches only `uses` and the arena.
        let outcome = unsafe { self.queue.publish(packet, uses.and(&arena), WhenFull::Wait) };
        self.arena.hold_until(self.last());
        outcome
    }

    /// Clears the kernel's code from the instruction caches, the first time that it runs here.
    fn invalidate_instructions(&mut self, kernel: &Kernel) -> Result<()> {
        /// With more modules, clearing one again costs less than searching the list.
        const REMEMBERED: usize = 64;
        let module = &kernel.module.0;
        if self.fresh.contains(&module.load) {
            return Ok(());
        }
        let encoder = pm4::Encoder::for_aql_carrier(self.gpu.gfx_ip.major, self.gpu.gfx_ip.minor)
            .map_err(|error| Error::caused_by(ErrorKind::Unsupported, error))?;
        let body = encoder.invalidate_instructions(module.address, module.image.len() as u64)?;
        let bytes: &[u8] = bytemuck::cast_slice(&body);
        let offset = self.arena.push(bytes)?;
        let carrier =
            self.encoder
                .pm4_carrier(Header::SYSTEM, self.address(offset)?, body.len(), 0)?;
        // SAFETY: the packet runs the arena's newest piece, which only does cache work.
        unsafe { self.publish(&carrier, Uses::NONE) }?;
        if self.fresh.len() == REMEMBERED {
            self.fresh.remove(0);
        }
        self.fresh.push(module.load);
        Ok(())
    }

    pub(super) fn stop(&mut self) -> Result<()> {
        self.queue.stop()
    }

    pub(super) fn close(self) -> Result<()> {
        self.queue.close()
    }
}

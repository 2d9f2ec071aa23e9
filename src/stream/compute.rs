//! Launching kernels on a stream's AQL queue.

use std::mem;

use super::kernel::Passed;
use super::lane::user_queue_builder;
use super::ordering::Track;
use super::{Argument, Kernel, Launch, Stream, StreamBuilder};
use crate::error::{Error, Result};
use crate::format::aql::{self, Header, Signal};
use crate::format::code_object::ArgumentValue;
use crate::format::pm4;
use crate::gpu::{self, Arena, Op, UserQueue};
use crate::info::{CommandType, GpuInfo, MemoryFlags, Permissions, PublicationModes};
use crate::memory::{Buffer, Use, Uses};
use crate::native::AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS;
use crate::queue::{Event, Order};

/// Four of the largest kernarg blocks.
const ARENA_BYTES: usize = 256 << 10;

pub(super) struct Compute {
    queue: UserQueue,
    encoder: aql::Encoder,
    gpu: GpuInfo,
    /// Kernel arguments, signals and PM4 for carriers.
    arena: Arena,
    /// The modules whose code this queue has cleared from the instruction caches, by load number.
    /// Other code may have had their addresses before.
    fresh: Vec<u64>,
}

impl Compute {
    fn new(options: &StreamBuilder, scratch_bytes: u32) -> Result<Self> {
        let device = &options.device;
        let family = gpu::family(device, CommandType::AQL, PublicationModes::USER)?;
        let mut builder = user_queue_builder(device, family, options.priority)
            .scratch_bytes_per_item(scratch_bytes);
        // There is no switching them on later, and only a dispatch with a signal pays for them.
        if family.format_features & AMDF_GPU_AQL_FORMAT_FEATURE_DISPATCH_TIMESTAMPS != 0 {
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

    /// Submits one packet that uses the arena's piece at `offset`, whose address `encode` gets.
    ///
    /// # Safety
    ///
    /// The packet touches only that piece, and memory as `uses` declare.
    unsafe fn submit(
        &mut self,
        offset: usize,
        encode: impl FnOnce(aql::Encoder, u64) -> Result<[u32; 16]>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        let piece = self.arena.piece(offset, 0);
        let packet = encode(self.encoder, piece.address(self.queue.tracker.device())?)?;
        let own = [piece];
        let uses = uses.and(&own);
        // SAFETY: the caller's, and the arena holds the piece.
        let outcome = unsafe { self.queue.submit_or_wait(&packet, uses) };
        self.arena.hold_until(self.last());
        outcome
    }

    fn invalidate_instructions(&mut self, kernel: &Kernel) -> Result<()> {
        /// Past this, forgetting costs less than searching.
        const REMEMBERED: usize = 64;
        let module = &kernel.module.0;
        if self.fresh.contains(&module.load) {
            return Ok(());
        }
        let encoder = pm4::Encoder::for_aql_carrier(self.gpu.gfx_ip.major, self.gpu.gfx_ip.minor)
            .map_err(|error| Error::unsupported(error.to_string()))?;
        let body = encoder.invalidate_instructions(module.address, module.image.len() as u64)?;
        let bytes: &[u8] = bytemuck::cast_slice(&body);
        let offset = self.arena.push(bytes)?;
        let carrier =
            |aql: aql::Encoder, at| Ok(aql.pm4_carrier(Header::SYSTEM, at, body.len(), 0)?);
        // SAFETY: the carrier runs the piece, which only does cache work.
        unsafe { self.submit(offset, carrier, Uses::NONE) }?;
        if self.fresh.len() == REMEMBERED {
            self.fresh.remove(0);
        }
        self.fresh.push(module.load);
        Ok(())
    }

    pub(super) fn close(self) -> Result<()> {
        self.queue.close()
    }
}

impl Stream {
    /// Runs `kernel` in stream order, and protects the buffers among `arguments` until it is over.
    ///
    /// The arguments are checked against the kernel's metadata, and its hidden ones are filled in.
    /// The first kernel that needs more scratch memory than any before waits for the stream, since
    /// scratch belongs to a queue.
    ///
    /// # Errors
    ///
    /// If the arguments or the workgroup do not suit the kernel, or it was loaded for another
    /// device, and as for [`copy`](Self::copy).
    ///
    /// # Safety
    ///
    /// The kernel, at this size and with these arguments, must read and write memory only as they
    /// declare, apart from its own module's variables.
    pub unsafe fn launch(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[Argument<'_>],
    ) -> Result<Event> {
        if crate::recorder::is_on() {
            // SAFETY: the caller's.
            return unsafe { self.launch_recorded(kernel, launch, arguments, None) };
        }
        // SAFETY: the caller's.
        unsafe { self.dispatch(kernel, launch, arguments, None) }
    }

    /// [`launch`](Self::launch), with a signal block that firmware writes the times into.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `signal` writes an armed block of coherent queue storage.
    pub(crate) unsafe fn dispatch<'a>(
        &mut self,
        kernel: &'a Kernel,
        launch: Launch,
        arguments: &'a [Argument<'a>],
        signal: Option<Use<'a>>,
    ) -> Result<Event> {
        let module = &kernel.module.0;
        if module.device != *self.gpu() {
            return Err(Error::invalid("the kernel was loaded for another device"));
        }
        let mut scratch = mem::take(&mut self.launch_uses);
        let buffers = arguments.iter().filter_map(|argument| match &argument.0 {
            Passed::Buffer(binding) => Some(binding.inner),
            Passed::Other(_) => None,
        });
        let uses = buffers
            .chain(signal)
            .chain([Use::reading(&module.image.storage)]);
        let uses = Uses::new(scratch.gather(uses));
        // SAFETY: the caller vouches for the kernel and the signal.
        let outcome = unsafe { self.dispatch_using(kernel, launch, arguments, signal, uses) };
        self.launch_uses = scratch;
        outcome
    }

    /// # Safety
    ///
    /// As for `dispatch`. `uses` holds the code, the signal and the buffers among `arguments`.
    unsafe fn dispatch_using(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[Argument<'_>],
        signal: Option<Use<'_>>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        let (device, info) = (&kernel.module.0.device.0, kernel.info());
        uses.iter()
            .copied()
            .try_for_each(|bytes| bytes.storage.require_permission(device, bytes.write))?;
        uses.iter()
            .copied()
            .try_for_each(|bytes| self.clear_blank(bytes))?;
        let compute = self.enter_compute(info.private_bytes(), uses)?;
        compute.invalidate_instructions(kernel)?;

        let values = arguments.iter().map(|argument| match &argument.0 {
            Passed::Buffer(binding) => ArgumentValue::Buffer(
                binding
                    .inner
                    .address(device)
                    .expect("its access was checked"),
            ),
            Passed::Other(value) => *value,
        });
        let write = |piece: &mut [u8]| {
            info.write_kernargs(launch.grid, launch.shared_bytes, values, piece)
                .map_err(|error| Error::invalid(error.to_string()))
        };
        let (offset, group_bytes) = compute.arena.push_with(
            info.kernarg_bytes(),
            info.kernarg_alignment() as usize,
            write,
        )?;
        if u64::from(group_bytes) > compute.gpu.lds_bytes {
            let most = compute.gpu.lds_bytes;
            let message =
                format!("a workgroup has {most} bytes of shared memory, not {group_bytes}");
            return Err(Error::out_of_range(message));
        }
        let signal = signal.map_or(Ok(0), |block| block.address(device))?;
        let packet = |aql: aql::Encoder, kernarg| {
            let dispatch = aql::Dispatch::new(kernel.descriptor_address(), kernarg, launch.grid)
                .with_private_bytes(info.private_bytes())
                .with_group_bytes(group_bytes);
            Ok(aql.dispatch(Header::SYSTEM, dispatch, signal)?)
        };
        // SAFETY: the caller vouches for the kernel, whose code and buffers are among `uses`.
        unsafe { compute.submit(offset, packet, uses) }
    }

    /// Makes the AQL queue current, behind the stream's work and all that conflicts with `uses`.
    fn enter_compute(&mut self, scratch_bytes: u32, uses: Uses<'_>) -> Result<&mut Compute> {
        self.provide_compute(scratch_bytes)?;
        // AQL can wait for nothing but a signal, so the transfer queue does the waiting for it.
        for event in uses
            .iter()
            .flat_map(|bytes| bytes.storage.usage().conflicts(bytes.write))
        {
            if !event.has_retired() && !self.order(self.current).follows(event) {
                self.switch_to(Track::Main)?;
                self.follow(Track::Main, event)?;
            }
        }
        if self.current != Track::Compute {
            self.switch_to(Track::Main)?;
            let mut compute = self.compute.take().expect("it was just provided");
            let outcome = self.signal_compute(&mut compute);
            self.compute = Some(compute);
            outcome?;
            self.hand_over(Track::Compute);
        }
        Ok(self.compute.as_mut().expect("it was just provided"))
    }

    fn provide_compute(&mut self, scratch_bytes: u32) -> Result<()> {
        let has = self
            .compute
            .as_ref()
            .map(|compute| compute.queue.info().scratch_bytes_per_item);
        if has.is_some_and(|has| has >= scratch_bytes) {
            return Ok(());
        }
        if let Some(old) = &self.compute {
            old.queue.synchronize()?;
            self.switch_to(Track::Main)?;
        }
        // The old scratch goes first, since both may not fit.
        self.compute.take().map_or(Ok(()), Compute::close)?;
        self.compute = Some(Compute::new(&self.options, scratch_bytes)?);
        Ok(())
    }

    /// Puts later work on `compute` after all that the main queue has.
    fn signal_compute(&mut self, compute: &mut Compute) -> Result<()> {
        let last = self.main.last();
        if last.known_progress()?.is_done() {
            return Ok(());
        }
        if self.main.user_queue().is_none() {
            return last.wait();
        }
        let armed = Signal::encode(1);
        let offset = compute.arena.push(&armed)?;
        let piece = compute.arena.piece(offset, armed.len());
        let target = piece.address(&self.gpu().0)? + Signal::VALUE_OFFSET as u64;
        // SAFETY: the store is to the piece, which the arena holds until the store and its reader
        // are over, and which the host does not touch meanwhile.
        let stored = unsafe {
            self.main
                .run([Op::Store { target, value: 0 }], Uses::new(&[piece]))
        };
        compute.arena.hold_until(self.main.last());
        let stored = stored?;

        compute.queue.depend_on(stored, None);
        let barrier =
            |aql: aql::Encoder, signal| Ok(aql.barrier_and(Header::SYSTEM, &[signal], 0)?);
        // SAFETY: the barrier only reads the piece.
        unsafe { compute.submit(offset, barrier, Uses::NONE) }?;
        compute.order().add(stored);
        Ok(())
    }
}

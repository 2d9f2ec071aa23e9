//! Launches on a stream's PM4 queue, for GPUs that have no AQL.

use super::dispatch::Dispatch;
use super::transfer_queue::TransferQueue;
use crate::error::Result;
use crate::fabric::Device;
use crate::format::aql::{self, Header};
use crate::format::pm4::{self, LaunchEncoder, ScratchLayout};
use crate::gpu::Arena;
use crate::memory::{Buffer, Use, Uses};
use crate::queue::Event;

const AQL_PACKET_BYTES: usize = 64;
/// Room for four of the largest blocks of kernel arguments, each with its packet.
const ARENA_BYTES: usize = 4 * ((64 << 10) + AQL_PACKET_BYTES);

/// What a PM4 queue needs, beside its commands, to run kernels.
pub(super) struct Pm4Launcher {
    gpu: Device,
    encoder: LaunchEncoder,
    /// Each piece is a kernarg block, and behind it the AQL packet that some kernels read.
    arena: Arena,
    /// Launches run one after another, so they all share it.
    scratch: Option<Buffer>,
    /// Reused, so that a launch does not allocate.
    packets: Vec<u32>,
}

impl Pm4Launcher {
    pub(super) fn new(gpu: &Device, encoder: LaunchEncoder) -> Result<Self> {
        Ok(Self {
            arena: Arena::new(Buffer::builder(&gpu.fabric()).device(gpu), ARENA_BYTES)?,
            gpu: gpu.clone(),
            encoder,
            scratch: None,
            packets: Vec::new(),
        })
    }

    /// Submits `dispatch` to `queue`. Unless it has a pair of its own, it writes `trace_times`.
    ///
    /// # Safety
    ///
    /// The kernel touches memory only as `uses` declare. They hold its code, its buffers, which
    /// this GPU can reach, and the pair for the times. `queue` is the same PM4 queue each time.
    pub(super) unsafe fn launch(
        &mut self,
        queue: &mut TransferQueue,
        dispatch: &Dispatch<'_>,
        trace_times: Option<u64>,
        uses: Uses<'_>,
    ) -> Result<Event> {
        let kernel = dispatch.kernel;
        let scratch = self.provide_scratch(dispatch)?;
        let arena_address = self.arena.piece(0, 0).address(&self.gpu.0)?;
        let packet_offset = dispatch.kernarg_bytes.next_multiple_of(AQL_PACKET_BYTES);

        self.packets.clear();
        let encode = |offset: usize, piece: &mut [u8]| {
            let kernarg_address = arena_address + offset as u64;
            let (kernargs, packet) = piece.split_at_mut(packet_offset);
            let group_bytes = dispatch.write_kernargs(kernargs)?;
            let body = dispatch.aql(kernarg_address, group_bytes);
            let dwords = aql::Encoder::new(0).dispatch(Header::SYSTEM, body, 0)?;
            packet.copy_from_slice(bytemuck::cast_slice(&dwords));
            #[cfg(feature = "mock")]
            kernel.declare_to_mock(kernarg_address, uses);

            let launch = pm4::Launch {
                kernel: kernel.info().descriptor(),
                image_address: kernel.module.0.address,
                grid: dispatch.size.grid,
                group_bytes,
                kernargs: &kernargs[..dispatch.kernarg_bytes],
                kernarg_address,
                packet_address: kernarg_address + packet_offset as u64,
                scratch,
            };
            Ok(self.encoder.encode(&launch, &mut self.packets)?)
        };
        let alignment = kernel.info().kernarg_alignment() as usize;
        (self.arena).push_at(packet_offset + AQL_PACKET_BYTES, alignment, encode)?;

        // Only this queue ever touches the scratch memory, so its use need only keep it alive.
        let scratch = scratch.and(self.scratch.as_ref());
        let scratch = scratch.map(|memory| Use::reading(&memory.storage));
        let (arena, uses) = ([self.arena.piece(0, 0)], uses.and(scratch.as_slice()));
        let times = dispatch.times.or(trace_times);
        // SAFETY: the caller promises that the kernel touches only its `uses`. Its arguments are
        // the arena's newest piece, and its stack lies in the scratch memory.
        let outcome = unsafe { queue.submit_launches(&self.packets, times, uses.and(&arena)) };
        self.arena.hold_until(queue.last());
        outcome
    }

    /// The address and layout of the scratch memory for `dispatch`, if it needs any. Memory that is
    /// too small is replaced without a wait: it is freed once the launches that use it are over.
    fn provide_scratch(&mut self, dispatch: &Dispatch<'_>) -> Result<Option<(u64, ScratchLayout)>> {
        let (info, gpu) = (dispatch.kernel.info(), &dispatch.kernel.module.0.gpu);
        if info.private_bytes() == 0 {
            return Ok(None);
        }
        let layout = ScratchLayout::new(
            info.descriptor(),
            gpu.compute_units,
            gpu.shader_engines_per_xcc.saturating_mul(gpu.xccs),
            gpu.scratch_waves_per_compute_unit,
        );
        let bytes = usize::try_from(layout.bytes()).unwrap_or(usize::MAX);
        // The old scratch goes first, since both may not fit.
        self.scratch.take_if(|memory| memory.len() < bytes);
        let memory = match &mut self.scratch {
            Some(memory) => memory,
            none => {
                let builder = Buffer::builder(&self.gpu.fabric()).device(&self.gpu);
                let builder = builder.prefer_device_local();
                let memory = builder.alignment(ScratchLayout::ALIGNMENT).zeroed(bytes);
                none.insert(memory.map_err(|error| error.context("making scratch memory"))?)
            }
        };
        Ok(Some((memory.device_address(&self.gpu)?, layout)))
    }
}

//! Launching kernels on a stream.

use super::compute_queue::{Dispatch, times_dispatches};
use super::kernel::Passed;
use super::queues::Role;
use super::work::Work;
use super::{Argument, Kernel, Launch, Stream, TimedWork};
use crate::error::{Error, Result};
use crate::gpu;
use crate::info::{CommandType, PublicationModes};
use crate::memory::{Use, Uses};
use crate::queue::Event;
use crate::recorder::TimestampPair;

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
        // SAFETY: the caller promises that the kernel touches memory only as `arguments` declare.
        unsafe { self.launch_with_signal(kernel, launch, arguments, None) }
    }

    /// A launch whose start and end firmware writes into the pair that is returned.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub(crate) unsafe fn launch_with_timestamps(
        &mut self,
        kernel: &Kernel,
        launch: Launch,
        arguments: &[Argument<'_>],
    ) -> Result<(TimestampPair, TimedWork)> {
        let gpu = self.queues.gpu();
        let family = gpu::family(gpu, CommandType::AQL, PublicationModes::USER)?;
        if !times_dispatches(family) {
            let message = "this GPU's AQL queues do not time dispatches";
            return Err(Error::unsupported(message).with_hint("use Stream::timed"));
        }
        let clock = self.timing.clock(gpu, family)?;
        let mut pair = self.timing.pools.for_dispatch(gpu)?;
        // SAFETY: the caller promises that the kernel touches memory only as `arguments` declare,
        // and the pair is fresh from `for_dispatch`.
        let event =
            unsafe { self.launch_with_signal(kernel, launch, arguments, Some(pair.writing())) }?;
        let queue = self.queues.order(Role::Compute).queue();
        Ok((
            pair,
            TimedWork {
                event,
                queue,
                clock,
            },
        ))
    }

    /// # Safety
    ///
    /// As for [`launch`](Self::launch). `signal` writes an armed block of coherent queue storage.
    unsafe fn launch_with_signal(
        &mut self,
        kernel: &Kernel,
        size: Launch,
        arguments: &[Argument<'_>],
        signal: Option<Use<'_>>,
    ) -> Result<Event> {
        let module = &kernel.module.0;
        if module.device != *self.gpu() {
            return Err(Error::invalid("the kernel was loaded for another device"));
        }
        let device = &module.device.0;
        let buffers = arguments.iter().filter_map(|argument| match &argument.0 {
            Passed::Buffer(binding) => Some(binding.inner),
            Passed::Other(_) => None,
        });
        for bytes in buffers.clone() {
            bytes.storage.require_permission(device, bytes.write)?;
        }
        for bytes in buffers.clone() {
            self.clear_blank(bytes)?;
        }
        let dispatch = Dispatch {
            kernel,
            size,
            arguments,
            signal: signal.map(|block| block.address(device)).transpose()?,
        };
        let code = Use::reading(&module.image.storage);
        let uses = self.launch_uses.gather(buffers.chain(signal).chain([code]));
        // SAFETY: the caller promises that the kernel touches only its buffers, its code and the
        // signal, which are all in `uses`.
        unsafe { self.queues.submit(Work::Launch(&dispatch), Uses::new(uses)) }
    }
}

//! Options for a stream.

use super::Stream;
use super::lane::transfer_family;
use crate::error::{Error, Result};
use crate::fabric::Device;
use crate::info::{CommandType, Priority};

const MIN_STAGING_BYTES: usize = 16 << 10;

/// Chooses the engine, priority and staging memory of a [`Stream`].
#[derive(Clone, Debug)]
#[must_use]
pub struct StreamBuilder {
    pub(super) device: Device,
    pub(super) engine: Option<CommandType>,
    pub(super) priority: Priority,
    pub(super) staging_bytes: usize,
}

impl StreamBuilder {
    pub(super) fn new(device: &Device) -> Self {
        Self {
            device: device.clone(),
            engine: None,
            priority: Priority::NORMAL,
            staging_bytes: 8 << 20,
        }
    }

    /// Moves all bytes with [`CommandType::SDMA`] or [`CommandType::PM4`].
    ///
    /// By default a stream uses SDMA if the GPU has it, except for host-visible device memory,
    /// for which libamdf vouches only for PM4.
    pub fn engine(mut self, command_type: CommandType) -> Self {
        self.engine = Some(command_type);
        self
    }

    /// Sets the priority of its queues. Making one that cannot have it fails.
    pub fn priority(mut self, priority: Priority) -> Self {
        self.priority = priority;
        self
    }

    /// Bounds the system memory that uploads go through, and that each read-back does, however
    /// large they are. The default is 8 MiB and the least 16 KiB.
    pub fn staging_bytes(mut self, bytes: usize) -> Self {
        self.staging_bytes = bytes;
        self
    }

    /// Makes the stream.
    ///
    /// # Errors
    ///
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if the device is no GPU, or has no queue that
    /// moves bytes in a format that is known.
    pub fn build(&self) -> Result<Stream> {
        if self.staging_bytes < MIN_STAGING_BYTES {
            let bytes = self.staging_bytes;
            let message = format!("staging takes at least {MIN_STAGING_BYTES} bytes, not {bytes}");
            return Err(Error::out_of_range(message));
        }
        let usable =
            |command_type| transfer_family(&self.device, command_type).map(|_| command_type);
        let engine = match self.engine {
            Some(engine) => usable(engine)?,
            None => usable(CommandType::SDMA)
                .or_else(|sdma| usable(CommandType::PM4).map_err(|pm4| pm4.context(sdma)))?,
        };
        Stream::with_engine(self.clone(), engine)
    }
}

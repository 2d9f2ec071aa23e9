//! What has to travel with an exported descriptor.

use super::{ExternalMemoryType, Id};
use crate::error::{Error, ErrorKind, Result};
use crate::macros::facts;

facts! {
    /// Describes the memory behind an exported descriptor. Send it to the importing process along
    /// with the descriptor, encoded by [`to_bytes`](Self::to_bytes).
    #[derive(Copy)]
    ExternalMemoryInfo {
        /// The kind of descriptor.
        memory_type: ExternalMemoryType,
        /// Where the range starts in the object behind the descriptor, in bytes.
        offset: u64,
        /// The range's length.
        bytes: u64,
        /// The kind of provider that an opaque descriptor came from.
        provenance: Option<Id>,
        /// The identity of the physical backing, if the exporter knows it.
        physical_id: Option<Id>,
    }
}

/// Names the encoding and its version.
const MAGIC: u64 = u64::from_le_bytes(*b"amdfext1");

impl ExternalMemoryInfo {
    /// Describes memory from another API, such as a DMA-BUF from Vulkan or a camera.
    pub fn new(memory_type: ExternalMemoryType, offset: u64, bytes: u64) -> Self {
        Self {
            memory_type,
            offset,
            bytes,
            provenance: None,
            physical_id: None,
        }
    }

    /// Encodes it for [`from_bytes`](Self::from_bytes). Later versions of this crate can read it.
    pub fn to_bytes(&self) -> [u8; 64] {
        let header = [
            MAGIC,
            self.memory_type.raw().into(),
            self.offset,
            self.bytes,
        ];
        let ids = [self.provenance, self.physical_id].map(Id::words_or_zero);
        let words: [u64; 8] = bytemuck::cast([header, bytemuck::cast(ids)]);
        bytemuck::cast(words.map(u64::to_le_bytes))
    }

    /// Decodes what [`to_bytes`](Self::to_bytes) wrote. An import checks it against the descriptor.
    ///
    /// # Errors
    ///
    /// [`InvalidData`](ErrorKind::InvalidData) for any other bytes.
    pub fn from_bytes(encoded: &[u8]) -> Result<Self> {
        let malformed = || {
            let message = format!("these {} bytes describe no external memory", encoded.len());
            Error::new(ErrorKind::InvalidData, message)
        };
        let words: [[u8; 8]; 8] =
            bytemuck::try_pod_read_unaligned(encoded).map_err(|_| malformed())?;
        let [MAGIC, memory_type, offset, bytes, ids @ ..] = words.map(u64::from_le_bytes) else {
            return Err(malformed());
        };
        let memory_type = u32::try_from(memory_type).map_err(|_| malformed())?;
        let [provenance, physical_id] = bytemuck::cast::<_, [[u64; 2]; 2]>(ids).map(Id::nonzero);
        Ok(Self {
            memory_type: ExternalMemoryType::from_raw(memory_type),
            offset,
            bytes,
            provenance,
            physical_id,
        })
    }
}

//! Where a device finds a buffer, and what it may do there.

use std::ptr;
use std::sync::Arc;

use super::Storage;
use crate::abi::{Device, Memory};
use crate::error::{Error, Result};
use crate::info::Permissions;

/// A copy of the first device's access. Most buffers have no other, and are spared a search. What
/// this does not allow is looked up, so it may always be reset.
#[derive(Default)]
pub(super) struct Grant {
    /// Where the device is if it may read, and otherwise 0. The memory keeps it, so no other device
    /// can take its place.
    reader: usize,
    /// Likewise, if it may write.
    writer: usize,
    address: u64,
}

impl Grant {
    #[inline]
    pub(super) fn first(memory: &Memory, offset: usize) -> Self {
        let Some((device, access)) = memory.accesses_by_device().next() else {
            return Self::default();
        };
        let device_if = |needed| match access.info.permissions.contains(needed) {
            true => Arc::as_ptr(device).addr(),
            false => 0,
        };
        Self {
            reader: device_if(Permissions::READ),
            writer: device_if(Permissions::WRITE),
            address: access.address + offset as u64,
        }
    }

    #[inline]
    pub(super) fn allows(&self, device: &Device, write: bool) -> bool {
        ptr::from_ref(device).addr() == if write { self.writer } else { self.reader }
    }
}

impl Storage {
    #[inline]
    pub(crate) fn address(&self, device: &Device) -> Result<u64> {
        match self.first_device.allows(device, false) {
            true => Ok(self.first_device.address),
            false => self.find_address(device),
        }
    }

    #[inline(never)]
    fn find_address(&self, device: &Device) -> Result<u64> {
        Ok(self.memory().access(device)?.address + self.offset as u64)
    }

    /// Fails unless the buffer was made for `device` to read, or to write.
    pub(crate) fn require_permission(&self, device: &Device, write: bool) -> Result<()> {
        let granted = self.memory().access(device)?.info.permissions;
        let needed = match write {
            true => Permissions::WRITE,
            false => Permissions::READ,
        };
        match granted.contains(needed) {
            true => Ok(()),
            false => Err(not_permitted(needed, granted)),
        }
    }
}

#[cold]
fn not_permitted(needed: Permissions, granted: Permissions) -> Error {
    Error::invalid(format!(
        "the device needs {needed} on a buffer that grants it only {granted}"
    ))
}

//! A negotiated table as the provider laid it out, before any padding by the safe layer.

use amdf::native::*;

use super::{Api, query, query_or_skip};
use crate::selftest::check::Outcome;

pub(crate) struct Table {
    pub(crate) address: usize,
    pub(crate) version: u32,
    pub(crate) size: usize,
    /// The positions of entries that are null.
    pub(crate) null_slots: Vec<usize>,
}

impl Table {
    pub(crate) fn core(api: &Api) -> Outcome<Self> {
        let abi = AMDF_ABI_VERSION_LATEST;
        Self::read(query(|out| ask!(api.library.amdf_query_api(abi, abi, out)))?.cast())
    }

    /// Skips when the extension is not part of the provider.
    pub(crate) fn extension(api: &Api, id: amdf_extension_id_t, newest: u32) -> Outcome<Self> {
        Self::read(query_or_skip(|out| ask!(api.core.query_extension(id, 1, newest, out)))?.cast())
    }

    fn read(table: *const usize) -> Outcome<Self> {
        ensure!(!table.is_null() && table.is_aligned());
        // SAFETY: a negotiated table starts with its size and version, and is never freed.
        let [size, version] = unsafe { table.cast::<[u32; 2]>().read() };
        ensure!((8..=4096).contains(&size), "a table claims {size} bytes");
        let size = size as usize;
        // SAFETY: it is `size` bytes long, and after the first word holds only pointers.
        let words = unsafe { std::slice::from_raw_parts(table, size / 8) };
        let slots = &words[1..];
        Ok(Self {
            address: table as usize,
            version,
            size,
            null_slots: (0..slots.len()).filter(|&slot| slots[slot] == 0).collect(),
        })
    }
}

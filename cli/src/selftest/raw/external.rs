//! Exported memory values, and their import.

use amdf::native::*;

use super::*;
use crate::selftest::check::{Outcome, has};

impl Plan<'_> {
    /// Skips unless the profile moves `transport` in `direction`, at an offset.
    pub(crate) fn require_transport(
        &self,
        transport: amdf_external_memory_type_t,
        direction: amdf_external_memory_support_flags_t,
    ) -> Outcome {
        let flags = direction | AMDF_EXTERNAL_MEMORY_SUPPORT_FLAG_SOURCE_OFFSET;
        let count = self.profile.external_memory_support_count as usize;
        let mut offered = self.profile.external_memory_support.iter().take(count);
        require!(
            offered.any(|support| support.type_ == transport && has(support.flags, flags)),
            "the memory profile does not offer this kind of descriptor"
        );
        Ok(())
    }
}

/// An exported file descriptor, released on drop unless an import took it.
pub(crate) struct External<'a> {
    api: &'a Api,
    value: amdf_external_memory_t,
}

impl<'a> External<'a> {
    pub(crate) fn export(
        memory: &Memory<'a>,
        transport: amdf_external_memory_type_t,
        offset: u64,
        length: u64,
    ) -> Outcome<Self> {
        let api = memory.handle.api;
        let request = amdf_memory_export_info_t {
            external_memory_type: transport,
            byte_offset: offset,
            byte_length: length,
            ..blank()
        };
        // SAFETY: the request holds only numbers, and its header is no larger than it is.
        let value =
            query(|out| unsafe { call!(api.core.memory_export(&memory.handle, &request, out)) })?;
        Ok(Self { api, value })
    }

    pub(crate) fn value(&self) -> amdf_external_memory_t {
        self.value
    }

    /// Makes the value claim another exporter, or the right one again.
    pub(crate) fn flip_provenance(&mut self) {
        self.value.provenance.words[1] ^= 1 << 63;
    }

    /// Makes the value claim other backing than its descriptor has.
    pub(crate) fn flip_physical_identity(&mut self) {
        self.value.physical_backing_id.words[1] ^= 1 << 63;
    }

    pub(crate) fn descriptor(&self) -> i64 {
        // SAFETY: the payload was zeroed or written whole, and any eight bytes are an `i64`.
        unsafe { self.value.payload.file_descriptor }
    }

    /// Every field as a number, to tell whether a call changed or zeroed the value.
    pub(crate) fn fields(&self) -> Vec<u64> {
        let value = &self.value;
        let mut fields = vec![
            value.type_.into(),
            value.reserved.into(),
            self.descriptor() as u64,
            value.source_byte_offset,
            value.byte_length,
            value.release.map_or(0, |release| release as usize as u64),
            value.release_user_data as u64,
        ];
        fields.extend(value.provenance.words);
        fields.extend(value.physical_backing_id.words);
        fields
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.fields().iter().all(|&field| field == 0)
    }

    pub(crate) fn release(&mut self) {
        if let Some(release) = self.api.core.external_memory_release {
            // SAFETY: the value is the provider's own export, or empty after an import or a release.
            unsafe { release.invoke((&mut self.value,)) };
        }
    }

    pub(crate) fn import<'p>(&mut self, plan: &Plan<'p>) -> Outcome<Memory<'p>> {
        Memory::new(Handle::create(plan.scope.api, |out| {
            self.call_import(plan, out)
        })?)
    }

    /// Checks that the import fails with `status` and leaves the value as it was.
    #[track_caller]
    pub(crate) fn refuses_import(&mut self, plan: &Plan<'_>, status: Status) -> Outcome {
        let before = self.fields();
        refused(status, |out| self.call_import(plan, out))?;
        ensure_eq!(self.fields(), before);
        Ok(())
    }

    fn call_import(&mut self, plan: &Plan<'_>, out: &mut Slot<*mut amdf_memory_t>) -> Reply {
        let request = amdf_memory_import_info_t {
            memory_profile_ordinal: plan.profile.ordinal,
            access_count: plan.accesses().len() as u32,
            accesses: plan.accesses().into_c(),
            required_flags: plan.flags,
            ..blank()
        };
        // SAFETY: the request points to the plan's accesses, and `self` owns the value.
        unsafe { abi::memory_import(self.api, plan.scope.handle, &request, &mut self.value, out) }
    }
}

impl Drop for External<'_> {
    fn drop(&mut self) {
        self.release();
    }
}

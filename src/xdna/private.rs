//! A context's private memory, which holds its programs and results.
//!
//! On Linux each gets an allocation. On Windows a context is granted one allocation in its life,
//! of the whole aperture, so they are cut from that.

use std::sync::{Arc, Mutex};

use super::Context;
use crate::abi::{Memory, Scope, lock};
use crate::error::{Error, Result};
use crate::info::MemoryFlags;
use crate::memory::{Heap, Needs, Plan, Route, Storage};

const PAGE: u64 = 4096;

/// It is apart from the native context, because memory keeps its context alive.
#[derive(Default)]
pub(super) struct PrivateMemory {
    aperture: Mutex<Option<Heap>>,
}

impl PrivateMemory {
    pub(super) fn close(self) -> Result<()> {
        let aperture = lock(&self.aperture).take();
        aperture.map_or(Ok(()), Heap::close)
    }
}

impl Context {
    /// How to allocate in `scope`, from the profile `ordinal` if one is demanded.
    pub(super) fn private_plan(&self, scope: &Scope, ordinal: Option<u32>) -> Result<Plan> {
        let needs = Needs {
            devices: vec![(Arc::clone(self.native.device()), None)],
            flags: MemoryFlags::HOST_VISIBLE,
            ..Needs::default()
        };
        needs.select(scope, Route::Allocate, |profile| match ordinal {
            Some(ordinal) if ordinal != profile.ordinal => {
                Err(format!("from profile {ordinal}, which results need"))
            }
            _ => Ok(()),
        })
    }

    /// At least `bytes`, by a plan of this context.
    ///
    /// # Safety
    ///
    /// The caller sets every byte before it is read.
    pub(super) unsafe fn allocate_private(&self, plan: &Plan, bytes: usize) -> Result<Storage> {
        let request = plan.request(bytes)?;
        let allocate = || {
            Memory::allocate(&plan.scope, request)
                .map_err(|error| error.context(format_args!("allocating {bytes} private bytes")))
        };
        if plan.limits.granularity < plan.limits.max_bytes {
            // SAFETY: the caller's, and the allocation is new and whole.
            return Ok(unsafe { Storage::new(allocate()?, 0..request.bytes as usize, None) });
        }
        let mut aperture = lock(&self.private.aperture);
        let heap = match &mut *aperture {
            Some(heap) => heap,
            unclaimed => {
                let alignment = self.device().xdna_info()?.instruction_alignment;
                let memory = allocate().map_err(explain_single_claim)?;
                // SAFETY: the allocation is new.
                unclaimed.insert(unsafe { Heap::new(memory, PAGE.max(alignment.into())) }?)
            }
        };
        // SAFETY: the caller's.
        unsafe { heap.take(bytes) }.map_err(|error| {
            error.with_hint("programs and results share a context's memory; drop some")
        })
    }
}

fn explain_single_claim(error: Error) -> Error {
    error.with_hint(
        "this driver grants a context one private allocation in its life, which a buffer or a \
         failed attempt may have used up; make a new context",
    )
}

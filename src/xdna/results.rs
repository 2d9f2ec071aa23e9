//! The memory that firmware appends timer records to.
//!
//! Nothing reports an overflow and firmware keeps no count, so the records are counted here as
//! they are submitted.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use crate::abi::{self, CacheOperation, Memory, ResultControl};
use crate::error::{Error, ErrorKind, Result};
use crate::format::xdna::{TimerRecord, TimerRecords};
use crate::info::{MemoryFlags, ResultBinding};
use crate::memory::{Needs, Route, Storage};

/// A result buffer that firmware holds. It is freed only by a successful [`detach`](Self::detach).
pub(super) struct Results {
    storage: Storage,
    capacity: usize,
    /// Records submitted since it was attached.
    pub(super) count: usize,
}

impl Results {
    /// Allocates room for at least `records`.
    pub(super) fn allocate(context: &Arc<abi::Context>, records: usize) -> Result<Storage> {
        let (info, scope, ordinal) = context.result_buffer()?;
        if ![ResultBinding::WHOLE_MEMORY, ResultBinding::RANGE].contains(&info.binding) {
            let mode = info.binding;
            return Err(Error::unsupported(format!(
                "the result binding mode {mode} is not known"
            )));
        }
        let bytes = (records as u64)
            .checked_mul(TimerRecord::BYTES as u64)
            .and_then(|bytes| {
                bytes
                    .max(info.min_bytes)
                    .checked_next_multiple_of(info.granularity)
            })
            .filter(|&bytes| bytes <= info.max_bytes.min(isize::MAX as u64))
            .ok_or_else(|| {
                let most = info.max_bytes / TimerRecord::BYTES as u64;
                Error::out_of_range(format!(
                    "a result buffer holds {most} records, not {records}"
                ))
            })?;
        let needs = Needs {
            devices: vec![(Arc::clone(context.device()), None)],
            flags: MemoryFlags::HOST_VISIBLE,
            ..Needs::default()
        };
        let plan = needs.select(&scope, Route::Allocate, |profile| {
            match profile.ordinal == ordinal {
                true => Ok(()),
                false => Err(format!("from profile {ordinal}, which results need")),
            }
        })?;
        let memory = Memory::allocate(&scope, plan.request(bytes as usize)?)?;
        let whole = 0..memory.info.bytes as usize;
        // SAFETY: the allocation is new and whole, and `attach` zeroes it.
        Ok(unsafe { Storage::new(memory, whole, None) })
    }

    /// # Safety
    ///
    /// The context's queue is idle and stays so meanwhile, and has no results attached.
    pub(super) unsafe fn attach(context: &abi::Context, mut storage: Storage) -> Result<Self> {
        if context.results_in_doubt.load(Relaxed) {
            let message = "firmware may still hold an earlier result buffer of this context";
            return Err(
                Error::new(ErrorKind::FailedPrecondition, message).with_hint("make a new context")
            );
        }
        storage.zero()?;
        let results = Self {
            capacity: storage.len() / TimerRecord::BYTES,
            count: 0,
            storage,
        };
        // SAFETY: the caller's; `Results` keeps the memory, and `has_room` its bounds.
        unsafe { results.control_or_leak(context, ResultControl::Attach) }
    }

    #[inline]
    pub(super) fn has_room(&self, records: usize) -> bool {
        records <= self.capacity - self.count
    }

    pub(super) fn capacity(&self) -> usize {
        self.capacity
    }

    /// # Safety
    ///
    /// The context's queue is idle and stays so while the records are borrowed.
    pub(super) unsafe fn collect(&mut self, context: &abi::Context) -> Result<TimerRecords<'_>> {
        // SAFETY: the caller's.
        unsafe { context.control_results(ResultControl::Collect, self.storage.memory()) }?;
        let written = 0..self.count * TimerRecord::BYTES;
        self.storage
            .force(CacheOperation::Invalidate, written.clone())?;
        self.storage.bytes(written).map(TimerRecords::new)
    }

    /// Takes the memory back from firmware.
    ///
    /// # Safety
    ///
    /// The context's queue is idle and stays so meanwhile.
    pub(super) unsafe fn detach(self, context: &abi::Context) -> Result<Storage> {
        // SAFETY: the caller's.
        let mut storage = unsafe { self.control_or_leak(context, ResultControl::Detach) }?.storage;
        storage.force(CacheOperation::Invalidate, 0..storage.len())?;
        Ok(storage)
    }

    /// After a failed attach or detach nobody can tell whether firmware holds the memory.
    ///
    /// # Safety
    ///
    /// As for [`abi::Context::control_results`].
    unsafe fn control_or_leak(
        self,
        context: &abi::Context,
        control: ResultControl,
    ) -> Result<Self> {
        // SAFETY: the caller's.
        match unsafe { context.control_results(control, self.storage.memory()) } {
            Ok(()) => Ok(self),
            // The table lacks the entry, so firmware has not heard of the memory.
            Err(error) if error.status().is_none() && matches!(control, ResultControl::Attach) => {
                Err(error)
            }
            Err(error) => {
                self.abandon(context);
                Err(error.context("the result buffer was leaked with its context"))
            }
        }
    }

    pub(super) fn abandon(self, context: &abi::Context) {
        context.results_in_doubt.store(true, Relaxed);
        abi::leak(self.storage);
    }
}

//! A transaction in a context's private memory.

use std::fmt;
use std::sync::Arc;

use super::Context;
use crate::abi::{self, XdnaCommand};
use crate::error::{Error, Result};
use crate::format::xdna::Transaction;
use crate::info::{InstructionFormat, XdnaDeviceInfo};
use crate::memory::Storage;
use crate::native::{AMDF_XDNA_TRANSACTION_FORMAT_VERSION_0_1, amdf_memory_t};

/// A transaction that [`Context::load`] has placed where the NPU can run it.
///
/// It cannot be changed, and dropping it while it runs frees it afterwards.
pub struct Program {
    pub(super) storage: Storage,
    pub(super) command: XdnaCommand,
    pub(super) context: Arc<abi::Context>,
    pub(super) timers: usize,
    pub(super) inert: bool,
}

impl Program {
    pub(super) fn load(context: &Context, transaction: &Transaction) -> Result<Self> {
        let device = context.device();
        let limits = device.xdna_info()?;
        check(context, limits, transaction)?;

        let native = &context.native;
        let scopes = native.scopes()?;
        let scope = scopes
            .first()
            .ok_or_else(|| Error::unsupported("the context has no private memory"))?;
        let plan = context.private_plan(scope, None)?;
        let bytes = transaction.as_bytes();
        let alignment = u64::from(limits.instruction_alignment.max(1));
        let place = |slack: usize| -> Result<(Storage, usize)> {
            // SAFETY: the host never reads it, and the NPU only what is written below.
            let storage = unsafe { context.allocate_private(&plan, bytes.len() + slack) }?;
            let start = storage.address(native.device())?;
            Ok((
                storage,
                ((alignment - start % alignment) % alignment) as usize,
            ))
        };
        // Commands need more alignment than private memory can be asked for. It tends to have it.
        let aligned = Some(place(0)?).filter(|&(_, gap)| gap == 0);
        let (mut storage, gap) = aligned.map_or_else(|| place(alignment as usize), Ok)?;
        storage.write(gap, bytes)?;
        let offset = (storage.offset() + gap) as u64;
        Ok(Self {
            command: XdnaCommand::new(storage.memory(), offset, bytes.len() as u64),
            storage,
            context: Arc::clone(native),
            timers: transaction.timer_count(),
            inert: transaction.is_inert(),
        })
    }

    /// How many timer records one run of it writes.
    pub fn timer_count(&self) -> usize {
        self.timers
    }

    /// Whether it has only NOOP and timer ops, so that [`Queue::submit`](super::Queue::submit)
    /// takes it.
    pub fn is_inert(&self) -> bool {
        self.inert
    }

    /// The raw memory that holds it. It stays owned by this crate: do not destroy it.
    pub fn native_handle(&self) -> *mut amdf_memory_t {
        self.storage.memory().raw()
    }

    /// Where it starts in that memory, in bytes.
    pub fn native_offset(&self) -> u64 {
        self.command.offset()
    }
}

fn check(context: &Context, limits: &XdnaDeviceInfo, transaction: &Transaction) -> Result<()> {
    transaction.check_runnable()?;
    let (format, version) = (limits.instruction_format, limits.instruction_format_version);
    if (format, version)
        != (
            InstructionFormat::TRANSACTION,
            AMDF_XDNA_TRANSACTION_FORMAT_VERSION_0_1,
        )
    {
        let message = format!("the NPU takes {format} version {version}, not transactions 0.1");
        return Err(Error::unsupported(message));
    }
    let (made_for, own) = (transaction.geometry(), context.geometry()?);
    let same_tiles = (
        made_for.generation(),
        made_for.rows(),
        made_for.memory_tile_rows(),
    ) == (own.generation(), own.rows(), own.memory_tile_rows());
    if !same_tiles || made_for.columns() > own.columns() {
        let message = format!("the stream was made for {made_for:?}, but the context is {own:?}");
        return Err(Error::invalid(message));
    }
    let bytes = transaction.as_bytes().len() as u64;
    let (most, unit) = (
        limits.max_instruction_bytes,
        limits.instruction_granularity.max(1),
    );
    if bytes > most || !bytes.is_multiple_of(unit.into()) {
        return Err(Error::out_of_range(format!(
            "the stream has {bytes} bytes; the NPU takes multiples of {unit} up to {most}"
        )));
    }
    Ok(())
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Program")
            .field("timers", &self.timers)
            .field("inert", &self.inert)
            .finish_non_exhaustive()
    }
}

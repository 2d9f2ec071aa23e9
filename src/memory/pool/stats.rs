//! A pool's figures.

use std::fmt;

use crate::macros::facts;

facts! {
    /// The figures of a [`Pool`](super::Pool) at one moment. Sizes are in bytes.
    #[derive(Copy, Default)]
    PoolStats {
        /// The size of all blocks that cannot be given out again yet: those of live buffers, and
        /// those of dropped ones whose work has not been seen to finish. Each is rounded up to the
        /// pool's alignment.
        bytes_in_use: u64,
        /// The size of all slabs that the pool holds from the driver.
        bytes_held: u64,
        /// The most that was in use at once.
        peak_bytes_in_use: u64,
        /// The most that was held at once.
        peak_bytes_held: u64,
        /// How many blocks are in use.
        blocks: u64,
        /// How many slabs are held.
        slabs: u64,
        /// Requests served from a slab that was already held.
        hits: u64,
        /// Requests that needed a new slab, whether or not they got one.
        misses: u64,
        /// Requests that met the budget or the driver's limit, and so emptied the cache.
        retries: u64,
        /// Misses that ended in an error.
        failures: u64,
        /// The most that may be held, if there is a limit.
        budget: Option<u64>,
    }
}

impl fmt::Display for PoolStats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            f,
            "{} bytes in use in {} blocks, {} held in {} slabs",
            self.bytes_in_use, self.blocks, self.bytes_held, self.slabs
        )?;
        match self.budget {
            Some(budget) => write!(f, ", budget {budget}"),
            None => Ok(()),
        }
    }
}

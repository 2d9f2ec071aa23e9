//! Running commands on a Ryzen AI NPU and reading its timers.
//!
//! A [`Context`] is a share of the tile array. It loads [transactions](crate::format::xdna) as
//! [`Program`]s, and its one [`Queue`] runs them and collects their timer records.
//!
//! ```
//! # let fabric = amdf::mock::Mock::new(amdf::mock::Machine::StrixHalo)?.open()?;
//! use amdf::{format::xdna::Transaction, xdna::Context};
//!
//! let context = Context::new(&fabric.open_npu()?)?;
//! let stream = Transaction::builder(context.geometry()?)
//!     .record_timer(1)
//!     .noop()
//!     .record_timer(2)
//!     .build()?;
//! let program = context.load(&stream)?;
//!
//! let mut queue = context.queue()?;
//! queue.attach_results(2)?;
//! queue.submit(&[&program])?.wait()?;
//! let ids: Vec<u32> = queue.collect_results()?.map(|record| record.id()).collect();
//! assert_eq!(ids, [1, 2]);
//! # Ok::<(), amdf::Error>(())
//! ```

mod context;
mod private;
mod program;
mod queue;
mod results;

pub use context::{Context, ContextBuilder};
pub use program::Program;
pub use queue::Queue;

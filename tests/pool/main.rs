//! The caching allocator, on the mock.
mod blocks;
mod budget;
#[cfg(feature = "kernels")]
mod clearing;
mod in_flight;
mod no_polling;
#[path = "../support/rig.rs"]
mod rig;
mod stream_order;
mod streams;
#[cfg(feature = "kernels")]
#[path = "../support/kernels.rs"]
mod test_kernels;
mod workload;

use amdf::memory::{BufferBuilder, Pool};
use amdf::mock::{Machine, Mock};
use amdf::{Buffer, Device};

const SLAB: usize = 1 << 20;

fn for_device(device: &Device) -> BufferBuilder {
    Buffer::builder(&device.fabric()).device(device)
}

fn pool_of(buffers: &BufferBuilder) -> Pool {
    Pool::with_slab_bytes(buffers, SLAB).unwrap()
}

/// Runs `test` with a GPU of `machine`, and checks that it leaves nothing behind.
fn with_gpu(machine: Machine, test: impl FnOnce(&Mock, &Device) -> amdf::Result<()>) {
    with_gpu_of(Mock::new(machine).unwrap(), test);
}

fn with_gpu_of(mock: Mock, test: impl FnOnce(&Mock, &Device) -> amdf::Result<()>) {
    rig::cleanly(mock, |mock, fabric| test(mock, &fabric.open_gpu()?));
}

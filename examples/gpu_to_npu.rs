//! One allocation, written by the GPU and then used by an NPU submission, with no copy.
//!
//! ```sh
//! cargo run --example gpu_to_npu
//! ```
//!
//! It needs a Ryzen AI machine, or `AMDF_PROVIDER=mock`. The NPU program only points a DMA
//! descriptor at the tensor. A compiled design would go on to load its tiles and start the transfer.

use amdf::format::xdna::Transaction;
use amdf::memory::Binding;
use amdf::xdna::Context;
use amdf::{Buffer, Fabric, Stream};

const LEN: usize = 4096;
/// The first buffer descriptor of the first column's shim tile: length in dwords, then address.
const SHIM_DESCRIPTOR: u32 = 0x1_d000;

fn main() -> amdf::Result<()> {
    let fabric = Fabric::open()?;
    let (gpu, npu) = (fabric.open_gpu()?, fabric.open_npu()?);

    // Each device has its own address for the same pages.
    let for_both = Buffer::builder(&fabric).device(&gpu).device(&npu);
    let mut tensor = for_both.zeroed::<u32>(LEN)?;
    let (on_gpu, on_npu) = (tensor.device_address(&gpu)?, tensor.device_address(&npu)?);
    println!("the tensor is at {on_gpu:#x} for the GPU and at {on_npu:#x} for the NPU");

    let context = Context::new(&npu)?;
    let descriptor = [LEN as u32, on_npu as u32, (on_npu >> 32) as u32];
    let transaction = Transaction::builder(context.geometry()?)
        .block_write(SHIM_DESCRIPTOR, &descriptor)
        .build()?;
    let program = context.load(&transaction)?;
    let mut queue = context.queue()?;

    let mut stream = Stream::new(&gpu)?;
    for frame in 1..=3 {
        // From the second frame on the NPU may still have the tensor, and the stream waits for it.
        stream.fill(&mut tensor, frame)?;
        // The NPU's queue never waits: it would refuse the tensor as busy.
        stream.synchronize()?;
        // SAFETY: the program starts no transfer, and its descriptor covers only the tensor.
        unsafe { queue.submit_unchecked(&[&program], &[Binding::read(&tensor)]) }?;

        // Readers share, so the host can look at what the NPU was given while that runs.
        assert_eq!(tensor.view(..)?, [frame; LEN]);
        println!("frame {frame}: written by the GPU, and handed to the NPU");
    }
    queue.close()?;
    stream.close()
}

//! Recycled blocks, with a GPU that really reads and writes them.

use amdf::Stream;
use amdf::mock::{Machine::Rx7900Xtx, Mock};

use crate::{SLAB, for_device, pool_of, with_gpu, with_gpu_of};

#[test]
fn host_and_device_agree_on_a_recycled_block_that_is_not_coherent() {
    // This build's GPU memory is coherent only on request.
    let mock = Mock::builder().option("hrx_build", 1).build().unwrap();
    with_gpu_of(mock, |_, gpu| {
        let pool = pool_of(&for_device(gpu));
        let mut stream = Stream::new(gpu)?;
        let mut leave_unread = |value: u32| {
            let filled = stream.fill(&mut pool.allocate(100)?, value);
            filled.and_then(|_| stream.synchronize())
        };
        leave_unread(7)?;
        assert_eq!(pool.allocate::<u32>(100)?.view(..)?, [7; 100]);

        leave_unread(8)?;
        let mut patched = pool.allocate::<u32>(100)?;
        patched.write(1, &[1])?;
        patched.invalidate(..)?;
        assert_eq!(patched.view(..3)?, [8, 1, 8]);
        drop(patched);

        leave_unread(9)?;
        let zeros = pool.zeroed::<u32>(100)?;
        assert_eq!(stream.read_back(&zeros)?.wait()?, [0; 100]);
        Ok(())
    });
}

#[test]
fn local_blocks_never_show_what_the_driver_left() {
    with_gpu(Rx7900Xtx, |_, gpu| {
        let pool = pool_of(&for_device(gpu).device_local());
        let mut stream = Stream::new(gpu)?;
        for len in [100, SLAB / 4] {
            let mut first = pool.allocate::<u32>(len)?;
            assert!(stream.read_back(&first)?.wait()? == vec![0; len]);
            stream.fill(&mut first, 7)?;
            drop(first);
            stream.synchronize()?;
            let zeros = pool.zeroed::<u32>(len)?;
            assert!(stream.read_back(&zeros)?.wait()? == vec![0; len]);
        }
        assert_eq!(pool.stats().hits(), 2);
        Ok(())
    });
}

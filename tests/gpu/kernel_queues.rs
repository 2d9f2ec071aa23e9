//! Queues that go through the driver.

use std::num::NonZeroU32;

use amdf::ErrorKind;
use amdf::gpu::KernelQueue;

use crate::queues::{Expert, executable};
use crate::support::*;

#[test]
fn a_full_window_is_busy_and_loses_nothing() {
    for format in [SDMA, PM4] {
        WINDOWS.run(|rig| {
            let queue = KernelQueue::builder(&rig.gpu, format)
                .max_pending(NonZeroU32::new(2).unwrap())
                .build()?;
            assert_eq!(queue.info().max_pending(), 2);
            let mut queue = Expert::Kernel(queue);
            let mut buffer = rig.zeroed::<u32>(4)?;
            let gate = rig.mock.hold();
            queue.set(&mut buffer, 1)?;
            let last = queue.set(&mut buffer, 2)?;
            assert_fails(queue.set(&mut buffer, 3), ErrorKind::Busy, "submit");
            drop(gate);
            last.wait()?;
            assert_eq!(buffer.view(..)?, [2; 4]);
            queue.set(&mut buffer, 4)?;
            queue.close()?;
            assert_eq!(buffer.view(..)?, [4; 4]);
            Ok(())
        });
    }
}

#[test]
fn a_stream_waits_for_a_full_window() {
    WINDOWS.with(&[("pending_limit", "2")]).run(|rig| {
        let mut stream = rig.stream()?;
        let mut buffer = rig.zeroed::<u32>(1)?;
        rig.until_blocked(|| {
            (1..=5).try_for_each(|value| stream.fill(&mut buffer, value).map(drop))
        })?;
        buffer.wait()?;
        assert_eq!(buffer.view(..)?, [5]);
        Ok(())
    });
}

#[test]
fn commands_are_checked_and_protected() {
    WINDOWS.run(|rig| {
        let mut queue = KernelQueue::builder(&rig.gpu, SDMA).build()?;
        let mut nops = executable(&rig.gpu, &[0; 8])?;
        let gate = rig.mock.hold();
        // SAFETY: zeros are SDMA's NOP.
        unsafe {
            assert_fails(
                queue.submit(nops.slice(..0)?, &[]),
                ErrorKind::InvalidArgument,
                "empty",
            );
            queue.submit(nops.slice(1..)?, &[])?;
        }
        assert_fails(nops.write(0, &[1]), ErrorKind::Busy, "unfinished");
        drop((nops, gate));
        queue.synchronize()
    });
}

#[test]
fn linux_has_none() {
    HALO.run(|rig| {
        let queue = KernelQueue::builder(&rig.gpu, SDMA).build();
        assert_fails(queue, ErrorKind::Unsupported, "no SDMA queues");
        Ok(())
    });
}

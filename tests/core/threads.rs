//! Sharing between threads.

use std::thread;

use amdf::memory::Binding;
use amdf::xdna::{Context, Queue};
use amdf::{Buffer, Result};

use crate::support::{Npu, cleanly, halo};

/// Does not compile if `$type` has `$trait`, because the call is then ambiguous.
macro_rules! assert_lacks {
    ($type:ty: $trait:path) => {
        const _: fn() = || {
            trait Probe<Which> {
                fn probe() {}
            }
            impl<T> Probe<()> for T {}
            impl<T: $trait> Probe<u8> for T {}
            <$type>::probe();
        };
    };
}

// Each would let two owners write the same bytes.
assert_lacks!(Buffer: Clone);
assert_lacks!(Queue: Clone);
assert_lacks!(Binding<'static>: Clone);
assert_lacks!(Binding<'static>: Sync);

#[test]
fn threads_with_queues_of_their_own_share_a_device_and_an_input() {
    cleanly(halo(), |_, fabric| {
        let device = fabric.open_npu()?;
        let mut input = Buffer::<u8>::zeroed(&device, 64)?;
        input.view_mut(..)?.fill(1);
        let work = |id| -> Result<()> {
            let mut npu = Npu::on(Context::new(&device)?)?;
            npu.queue.attach_results(20)?;
            for _ in 0..20 {
                npu.run(&[Binding::read(&input), Binding::write(&mut npu.buffer()?)])?;
                npu.queue.submit(&[&npu.timers([id])?])?;
            }
            device.synchronize()?;
            assert_eq!(npu.ids()?, [id; 20]);
            npu.queue.close()
        };
        thread::scope(|scope| {
            let workers = [1, 2, 3].map(|id| scope.spawn(move || work(id)));
            workers.into_iter().try_for_each(|one| one.join().unwrap())
        })?;
        input.write(0, &[2])
    });
}

#[test]
fn an_event_can_be_waited_for_on_other_threads() {
    cleanly(halo(), |mock, fabric| {
        let mut npu = Npu::open(fabric)?;
        let gate = mock.hold();
        let event = npu.run(&[])?;
        let waiters = [(); 3].map(|()| thread::spawn(move || event.wait()));
        drop(gate);
        waiters.into_iter().try_for_each(|one| one.join().unwrap())
    });
}

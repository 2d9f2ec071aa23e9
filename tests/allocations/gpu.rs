//! Streams, on each kind of queue.

use std::time::Duration;

use amdf::info::CommandType;
use amdf::memory::Binding;
use amdf::mock::{Machine, Mock};
use amdf::profile::{Samples, Timer};
use amdf::stream::{Argument, CommandList, Launch, Module};
use amdf::{Buffer, Progress, Result, Stream};

use crate::counter::assert_steady;

/// Enough to take every ring past its end.
const STEPS: u32 = 600;

fn on_each_queue(test: impl Fn(&Mock, Stream, [Buffer<u32>; 2]) -> Result<()>) -> Result<()> {
    for machine in [Machine::StrixHalo, Machine::StrixHaloWindows] {
        for engine in [CommandType::SDMA, CommandType::PM4] {
            let mock = Mock::new(machine)?;
            let gpu = mock.open()?.open_gpu()?;
            let buffers = [Buffer::zeroed(&gpu, 16)?, Buffer::zeroed(&gpu, 16)?];
            println!("{engine} on {machine}");
            test(
                &mock,
                Stream::builder(&gpu).engine(engine).build()?,
                buffers,
            )?;
        }
    }
    Ok(())
}

#[test]
fn copying_filling_and_replaying() -> Result<()> {
    on_each_queue(|_, mut stream, [mut source, mut target]| {
        let mut list = CommandList::new(&stream.device());
        list.copy(source.slice(..1)?, target.slice_mut(2..3)?)?;
        assert_steady(STEPS, |step| {
            source.write(0, &[step; 16])?;
            stream.copy(&source, &mut target)?;
            stream.fill(target.slice_mut(1..)?, !step)?;
            let bindings = [Binding::read(&source), Binding::write(&mut target)];
            stream.replay(&list, &bindings)?;
            stream.synchronize()?;
            assert_eq!(target.view(..4)?, [step, !step, step, !step]);
            Ok(())
        });
        Ok(())
    })
}

#[test]
fn uploading() -> Result<()> {
    on_each_queue(|_, mut stream, [_, mut target]| {
        assert_steady(STEPS, |step| {
            stream.upload(&[step; 16], &mut target)?.wait()?;
            assert_eq!(target.view(..)?, [step; 16]);
            Ok(())
        });
        Ok(())
    })
}

#[test]
fn timing_a_copy() -> Result<()> {
    on_each_queue(|_, mut stream, [source, mut target]| {
        let mut timer = Timer::new(&mut stream)?;
        let mut samples = Samples::with_capacity(STEPS as usize + 1);
        assert_steady(STEPS, |_| {
            timer.start(&mut stream)?;
            stream.copy(&source, &mut target)?;
            let interval = timer.stop_sync(&mut stream)?;
            samples.push(interval.duration().expect("the mock's clock has a rate"))
        });
        Ok(())
    })
}

#[test]
fn polling_unfinished_work() -> Result<()> {
    on_each_queue(|mock, mut stream, [source, mut target]| {
        let _gate = mock.hold();
        let event = stream.copy(&source, &mut target)?;
        assert_steady(20, |_| {
            let waited = event.wait_timeout(Duration::from_micros(100))?;
            let seen = [stream.poll(event)?, event.poll()?, waited];
            assert_eq!(seen, [Progress::Running; 3]);
            Ok(())
        });
        Ok(())
    })
}

#[test]
fn launching_between_transfers() -> Result<()> {
    let path = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/data/kernels/scratch.gfx1151.hsaco"
    );
    let file = std::fs::read(path)?;
    on_each_queue(|mock, mut stream, [mut source, mut target]| {
        // A stand-in can run on this thread, so it must not allocate either.
        mock.register_kernel("scratch", |launch| {
            launch.write_buffer(1, &[launch.value::<u32>(2)?])
        })?;
        let kernel = Module::load(&stream.device(), &file)?.kernel("scratch")?;
        let size = Launch::workgroups(&[1], &[16])?;
        assert_steady(STEPS, |step| {
            let count = step % 16;
            stream.fill(&mut source, step)?;
            let arguments = [
                Argument::read(&source),
                Argument::write(&mut target),
                Argument::value(&count),
            ];
            // SAFETY: the kernel touches fewer than 16 elements of each, and writes only the second.
            unsafe { stream.launch(&kernel, size, &arguments) }?;
            stream.copy(&target, &mut source)?.wait()?;
            assert_eq!(source.view(..1)?, [count]);
            Ok(())
        });
        Ok(())
    })
}

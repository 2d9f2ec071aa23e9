use std::time::Duration;

use amdf::mock::{Machine, Mock};
use amdf::profile::{Placement, TimedLaunch};
use amdf::stream::{Argument, Kernel, Launch, Module};
use amdf::{Buffer, ErrorKind, Result, Stream};

use crate::support::{assert_within, fails, spans, stream_on};

const RUN_TIME: Duration = Duration::from_millis(2);

fn slow_kernel(mock: &Mock, stream: &Stream) -> Result<Kernel> {
    mock.register_kernel("vadd", |_| {
        std::thread::sleep(RUN_TIME.mul_f64(1.1));
        Ok(())
    })?;
    let file = include_bytes!("../data/kernels/vadd.gfx1151.hsaco");
    Module::load(&stream.device(), file)?.kernel("vadd")
}

fn arguments(buffer: &Buffer<u32>) -> [Argument<'_>; 4] {
    let read = || Argument::read(buffer);
    [read(), read(), read(), Argument::value(&0u32)]
}

fn launch_timed(stream: &mut Stream, kernel: &Kernel, buffer: &Buffer<u32>) -> Result<TimedLaunch> {
    // SAFETY: vadd touches nothing when its count is 0.
    unsafe { stream.launch_timed(kernel, Launch::new(&[64], &[64])?, &arguments(buffer)) }
}

#[test]
fn each_dispatch_has_its_own_interval_within_the_streams() -> Result<()> {
    let mock = Mock::new(Machine::StrixHalo)?;
    let (mut stream, buffer) = stream_on(&mock)?;
    let kernel = slow_kernel(&mock, &stream)?;
    let start = stream.timestamp()?;
    let gate = mock.hold();
    let first = launch_timed(&mut stream, &kernel, &buffer)?;
    let second = launch_timed(&mut stream, &kernel, &buffer)?;
    let end = stream.timestamp()?;
    fails(first.elapsed(), ErrorKind::Busy, "not written");
    drop(gate);
    end.event().wait()?;

    let both = [first.elapsed()?, second.elapsed()?];
    assert!(both.iter().all(|it| it.duration() >= Some(RUN_TIME)));
    assert!(!second.ticks()?.0.since(first.ticks()?.1)?.is_reversed());
    assert!(end.since(&start)?.ticks() >= both[0].ticks() + both[1].ticks());
    assert!(first.ticks()?.0.since(start.ticks()?).is_err());
    drop((stream, buffer, kernel, start, end, first, second));
    mock.assert_clean();
    Ok(())
}

#[test]
fn a_trace_has_launches_under_their_kernels_names() -> Result<()> {
    let mock = Mock::new(Machine::StrixHalo)?;
    let (mut stream, buffer) = stream_on(&mock)?;
    let kernel = slow_kernel(&mock, &stream)?;
    let fabric = stream.device().fabric();
    let capture = fabric.start_trace(10)?;
    let span = fabric.trace_span("launch");
    // SAFETY: vadd touches nothing when its count is 0.
    unsafe { stream.launch(&kernel, Launch::new(&[64], &[64])?, &arguments(&buffer)) }?.wait()?;
    drop(span);
    let timed = launch_timed(&mut stream, &kernel, &buffer)?;
    timed.event().wait()?;
    let trace = capture.stop();

    assert_eq!(trace.tracks()[1].name(), "GPU 0 AQL");
    let launch = spans(&trace, Placement::Correlated)[0];
    assert!(launch.name() == "vadd" && launch.duration() >= RUN_TIME);
    assert_within(launch, spans(&trace, Placement::Host)[0]);
    let bracket = spans(&trace, Placement::Bracket)[0];
    assert!(Some(bracket.duration()) >= timed.elapsed()?.duration());
    Ok(())
}

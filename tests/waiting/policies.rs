//! A stream's wait policy, told from the calls that its waits make.

use std::thread;
use std::time::Duration;

use amdf::mock::{Machine, Mock};
use amdf::{Buffer, Progress, Result, Stream, WaitPolicy};

use crate::support::{eventually, looks};

const DRIVER_WAIT: &str = "core.kernel_queue_wait";
const POLICIES: [WaitPolicy; 4] = [
    WaitPolicy::Balanced,
    WaitPolicy::Spin,
    WaitPolicy::Yield,
    WaitPolicy::Sleep,
];

type Wait = fn(&mut Stream, &Buffer<u32>) -> Result<()>;

const WAYS_TO_WAIT: [Wait; 5] = [
    |stream, _| stream.synchronize(),
    |stream, _| stream.record().wait(),
    |_, buffer| buffer.wait(),
    |stream, buffer| stream.read_back(buffer)?.wait().map(drop),
    |stream, _| pollster::block_on(stream.record().into_future()),
];

/// Runs `wait` while a fill is held back, and lets the fill go once the waiter is seen to poll.
fn wait_for_held_fill(mock: &Mock, stream: &mut Stream, wait: Wait) -> Result<()> {
    let mut buffer = Buffer::zeroed(&stream.device(), 4)?;
    let gate = mock.hold();
    stream.fill(&mut buffer, 7)?;
    let before = looks(mock);
    thread::scope(|scope| {
        let waiter = scope.spawn(|| wait(stream, &buffer));
        eventually("the wait to poll", || looks(mock) > before + 20);
        drop(gate);
        waiter.join().unwrap()
    })?;
    assert_eq!(buffer.view(..)?, [7; 4]);
    Ok(())
}

#[test]
fn no_wait_of_a_polling_stream_sleeps_in_the_driver() -> Result<()> {
    for policy in [WaitPolicy::Spin, WaitPolicy::Yield] {
        let mock = Mock::new(Machine::StrixHaloWindows)?;
        let gpu = mock.open()?.open_gpu()?;
        let mut stream = Stream::builder(&gpu).wait_policy(policy).build()?;
        for wait in WAYS_TO_WAIT {
            wait_for_held_fill(&mock, &mut stream, wait)?;
        }
        assert_eq!(mock.calls(DRIVER_WAIT), 0, "{policy:?}");
        assert_eq!(mock.calls(crate::support::REQUEST), 0, "{policy:?}");
    }
    Ok(())
}

#[test]
fn a_stream_does_not_inherit_the_policy_of_a_closed_one() -> Result<()> {
    let mock = Mock::new(Machine::StrixHaloWindows)?;
    let gpu = mock.open()?.open_gpu()?;
    let spinning = Stream::builder(&gpu).wait_policy(WaitPolicy::Spin);
    spinning.build()?.close()?;
    let mut stream = Stream::new(&gpu)?;
    let mut buffer = Buffer::<u32>::zeroed(&gpu, 4)?;
    let _gate = mock.hold();
    let event = stream.fill(&mut buffer, 7)?;
    assert!(!event.wait_timeout(Duration::from_millis(1))?.is_done());
    assert_eq!(mock.calls(DRIVER_WAIT), 1);
    Ok(())
}

#[test]
fn every_policy_times_out_and_reports_failure() -> Result<()> {
    for machine in [Machine::StrixHalo, Machine::StrixHaloWindows] {
        for policy in POLICIES {
            let mock = Mock::new(machine)?;
            let gpu = mock.open()?.open_gpu()?;
            let mut stream = Stream::builder(&gpu).wait_policy(policy).build()?;
            let mut buffer = Buffer::<u32>::zeroed(&gpu, 4)?;
            let _gate = mock.hold();
            let event = stream.fill(&mut buffer, 7)?;
            let progress = event.wait_timeout(Duration::from_millis(1))?;
            assert_eq!(progress, Progress::Running, "{policy:?}");
            mock.lose_device();
            assert!(event.wait().is_err(), "{policy:?}");
        }
    }
    Ok(())
}

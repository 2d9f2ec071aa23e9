use std::time::Duration;

use amdf::format::xdna::{TimerRecord, Transaction};
use amdf::info::ClockInfo;
use amdf::mock::{Machine, Mock};
use amdf::profile::NpuTimers;
use amdf::xdna::Context;
use amdf::{ErrorKind, Result};

use crate::support::fails;

const CLOCK: ClockInfo = ClockInfo::new(800_000_000, 64);

fn timers_of(ids: &[u32]) -> Result<NpuTimers> {
    let npu = Mock::new(Machine::StrixHalo)?.open()?.open_npu()?;
    let mut builder = Transaction::builder(Context::new(&npu)?.geometry()?);
    for &id in ids {
        builder.record_timer(id);
    }
    Ok(NpuTimers::new(&builder.build()?))
}

fn records(pairs: &[(u32, u64)]) -> impl Iterator<Item = TimerRecord> {
    pairs.iter().map(|&(id, ticks)| TimerRecord::new(id, ticks))
}

#[test]
fn spans_stay_within_their_run() -> Result<()> {
    let mut timers = timers_of(&[1, 2])?;
    timers.name("all", 1, 2)?;
    let two_runs = [(1, 0x1_ffff_fff0), (2, 0x2_0000_0010), (1, 8), (2, 8)];
    let spans = timers.measure(records(&two_runs), CLOCK)?;
    assert_eq!(
        spans[0].interval()?.duration(),
        Some(Duration::from_nanos(40))
    );
    assert_eq!((spans[1].name(), spans[1].interval()?.ticks()), ("all", 0));
    assert!(spans[1].start().since(spans[0].end()).is_err());

    let rateless = timers.measure(records(&two_runs), ClockInfo::default())?;
    let interval = rateless[0].interval()?;
    assert_eq!((interval.ticks(), interval.duration()), (32, None));
    Ok(())
}

#[test]
fn a_restart_voids_the_spans_around_it_even_if_their_ends_look_right() -> Result<()> {
    let mut timers = timers_of(&[0, 2, 3])?;
    timers.name("across", 0, 3)?.name("after", 2, 3)?;
    let spans = timers.measure(records(&[(0, 900), (2, 40), (3, 5040)]), CLOCK)?;
    fails(spans[0].interval(), ErrorKind::InvalidData, "restarted");
    assert_eq!(spans[1].interval()?.ticks(), 5000);
    Ok(())
}

#[test]
fn repeated_ids_make_a_span_each() -> Result<()> {
    let mut timers = timers_of(&[1, 2, 1, 2, 1])?;
    timers.name("layer", 1, 2)?.name("period", 1, 1)?;
    let run = [(1, 0), (2, 3), (1, 10), (2, 15), (1, 30)];
    let spans = timers.measure(records(&run), CLOCK)?;
    let ticks = spans.iter().map(|span| span.interval().unwrap().ticks());
    assert_eq!(ticks.collect::<Vec<_>>(), [3, 5, 10, 20]);
    Ok(())
}

#[test]
fn foreign_ids_and_records_are_refused() -> Result<()> {
    let mut timers = timers_of(&[1, 2])?;
    fails(
        timers.name("backwards", 2, 1),
        ErrorKind::NotFound,
        "no timer 1",
    );
    let measure = |pairs| timers.measure(records(pairs), CLOCK);
    fails(
        measure(&[(1, 0), (7, 1)]),
        ErrorKind::InvalidData,
        "record 1 has the id 7",
    );
    fails(measure(&[(1, 0)]), ErrorKind::InvalidData, "1 of 2");
    assert!(measure(&[])?.is_empty());
    Ok(())
}

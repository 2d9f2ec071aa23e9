use std::time::Duration;

use amdf::ErrorKind;
use amdf::profile::{Samples, Stages};

use crate::support::fails;

fn samples(values: impl IntoIterator<Item = u64>) -> Samples {
    let mut samples = Samples::with_capacity(1000);
    for value in values {
        samples.push(Duration::from_nanos(value)).unwrap();
    }
    samples
}

fn ns(value: u64) -> Option<Duration> {
    Some(Duration::from_nanos(value))
}

#[test]
fn statistics_match_known_values() {
    // Python's statistics.stdev gives 2138.09 for these.
    let mut set = samples([9000, 2000, 4000, 4000, 4000, 5000, 5000, 7000]);
    assert_eq!((set.count(), set.min(), set.max()), (8, ns(2000), ns(9000)));
    assert_eq!((set.mean(), set.deviation()), (ns(5000), ns(2138)));
    let ranks = [0.0, 12.5, 12.6, 50.0, 51.0, 100.0].map(|percent| set.percentile(percent));
    assert_eq!(ranks, [2000, 2000, 4000, 4000, 5000, 9000].map(ns));
    for bad in [-0.1, 100.1, f64::NAN] {
        assert_eq!(set.percentile(bad), None);
    }
}

#[test]
fn floating_point_does_not_shift_a_rank_or_swallow_a_spread() {
    let mut set = samples(1..=1000);
    assert_eq!([99.9, 7.0].map(|it| set.percentile(it)), [ns(999), ns(70)]);
    let large = samples([0, 10, 20].map(|offset| (1 << 62) + offset));
    assert_eq!(large.deviation(), ns(10));

    let mut longest = Samples::with_capacity(2);
    (0..2).for_each(|_| longest.push(Duration::MAX).unwrap());
    assert_eq!(longest.mean(), Some(Duration::MAX));
}

#[test]
fn empty_and_full_sets_say_so() {
    let mut set = samples(0..1000);
    fails(
        set.push(Duration::ZERO),
        ErrorKind::ResourceExhausted,
        "1000",
    );
    set.clear();
    let all = [set.min(), set.max(), set.mean(), set.deviation()];
    assert_eq!((all, set.percentile(50.0)), ([None; 4], None));
    assert_eq!(samples([5]).deviation(), None);
}

#[test]
fn stages_sum_a_batch_into_a_table() {
    let mut stages = Stages::new();
    for (used, time) in [(100, ns(1500)), (4000, None)] {
        let stage = stages.stage("voxelize");
        stage.add_device_time(ns(1_000_001));
        stage.count("used", used);
        stage.count("capacity", 4096);
        stages.stage("infer").add_device_time(time);
        stages.stage("é\x1b[2J").count("n", u64::MAX);
    }
    stages.stage("infer").add_device_time(ns(1));
    let table = [
        r"stage       runs   host ms  device ms  counters",
        r"voxelize       0  0.000000   2.000002  used 4100 (max 4000), capacity 8192 (max 4096)",
        r"infer          0  0.000000    unknown",
        r"é\u{1b}[2J     0  0.000000          -  n 36893488147419103230 (max 18446744073709551615)",
    ];
    assert_eq!(stages.to_string(), table.join("\n"));

    let pause = Duration::from_millis(1);
    let stage = stages.stage("infer");
    (0..2).for_each(|_| stage.run(|_| std::thread::sleep(pause)));
    assert_eq!((stage.runs(), stage.device_time()), (2, None));
    assert!(stage.host_time() >= 2 * pause);
}

#[test]
fn an_absurd_capacity_still_gives_a_set() {
    let mut samples = Samples::with_capacity(usize::MAX);
    samples.push(Duration::ZERO).unwrap();
    assert_eq!(samples.mean(), Some(Duration::ZERO));
}

#![no_main]

#[path = "../../cli/src/timer_file/mod.rs"]
#[allow(dead_code, reason = "the command line uses the rest")]
mod timer_file;

use amdf::format::xdna::{TimerRecord, TimerRecords};

fn read(bytes: &[u8], count: Option<u64>) -> anyhow::Result<Vec<TimerRecord>> {
    let mut file = timer_file::TimerFile::open(bytes, None, count)?;
    std::iter::from_fn(|| file.next_record().transpose()).collect()
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(records) = read(bytes, None) else {
        return;
    };
    // JSON needs a brace, so this is a dump, and the streaming reader must agree with the library.
    if !bytes.contains(&b'{') {
        assert!(TimerRecords::until_zero_tail(bytes).eq(records.iter().copied()));
    }
    let half = records.len() / 2;
    assert_eq!(read(bytes, Some(half as u64)).unwrap(), records[..half]);
});

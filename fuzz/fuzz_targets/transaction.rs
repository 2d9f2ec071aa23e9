#![no_main]

use amdf::format::xdna::Transaction;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let stream = match Transaction::parse(bytes) {
        Ok(stream) => stream,
        Err(error) => return assert!(error.offset().unwrap() <= bytes.len()),
    };
    assert!(stream.ops().flat_map(|op| op.as_bytes()).eq(&bytes[16..]));
    assert_eq!(stream.timer_ids().count(), stream.timer_count());

    // Inert means exactly what the builder makes from NOOPs and timers.
    let mut rebuilt = Transaction::builder(stream.geometry());
    for op in stream.ops() {
        std::hint::black_box((op.address(), op.value(), op.mask()));
        match op.timer_id() {
            Some(id) => rebuilt.record_timer(id),
            None => rebuilt.noop(),
        };
    }
    assert_eq!(
        stream.is_inert(),
        rebuilt.build().unwrap().as_bytes() == bytes
    );

    let timed = stream.with_timer_before(stream.ops().len() / 2, 7).unwrap();
    assert_eq!(Transaction::parse(timed.as_bytes()).as_ref(), Ok(&timed));
    assert_eq!(
        timed.check_runnable().is_ok(),
        stream.check_runnable().is_ok()
    );
});

#![no_main]

use amdf::format::xdna::TraceEvent;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let Ok(events) = TraceEvent::decode_all(bytes) else {
        return assert_ne!(bytes.len() % TraceEvent::BYTES, 0);
    };
    let mut encoded = Vec::new();
    for event in events {
        assert!(!event.follows(event));
        assert_eq!(event.opcode().is_some(), event.id() < 2);
        encoded.extend(event.timestamp().to_le_bytes());
        encoded.extend(event.arguments().to_le_bytes());
        encoded.extend(event.id().to_le_bytes());
        encoded.extend(event.sequence().to_le_bytes());
    }
    assert_eq!(encoded, bytes);
});

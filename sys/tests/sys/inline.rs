//! The headers' inline functions and their Rust twins, on the same values.

use amdf_sys::*;

/// Domain, code and the status they make.
const STATUSES: [(u32, u32, u64); 5] = [
    (AMDF_STATUS_DOMAIN_API, 0, 0),
    (AMDF_STATUS_DOMAIN_ERRNO, 0, 0),
    (AMDF_STATUS_DOMAIN_API, AMDF_STATUS_CODE_BUSY, 6),
    (AMDF_STATUS_DOMAIN_ERRNO, 16, 0x3_0000_0010),
    (AMDF_STATUS_DOMAIN_NTSTATUS, 0xc000_0005, 0x1_c000_0005),
];

const TARGETS: [([u32; 3], amdf_gpu_architecture_t); 12] = [
    ([5, 0, 0], AMDF_GPU_ARCHITECTURE_UNKNOWN),
    ([6, 0, 0], AMDF_GPU_ARCHITECTURE_GCN),
    ([8, 0, 3], AMDF_GPU_ARCHITECTURE_GCN),
    ([9, 0, 6], AMDF_GPU_ARCHITECTURE_GCN),
    ([9, 0, 8], AMDF_GPU_ARCHITECTURE_CDNA),
    ([9, 0, 10], AMDF_GPU_ARCHITECTURE_CDNA),
    ([9, 1, 0], AMDF_GPU_ARCHITECTURE_UNKNOWN),
    ([9, 4, 2], AMDF_GPU_ARCHITECTURE_CDNA),
    ([9, 5, 0], AMDF_GPU_ARCHITECTURE_CDNA),
    ([10, 1, 0], AMDF_GPU_ARCHITECTURE_RDNA),
    ([12, 0, 1], AMDF_GPU_ARCHITECTURE_RDNA),
    ([13, 0, 0], AMDF_GPU_ARCHITECTURE_UNKNOWN),
];

const EVENT_ARGUMENTS: u64 = 0xffff_f9ab_cde7;

#[test]
fn statuses_pack_and_unpack() {
    for (domain, code, status) in STATUSES {
        assert_eq!(amdf_make_status(domain, code), status);
        assert_eq!(amdf_status_is_ok(status), code == 0);
        assert_eq!(amdf_status_code(status), code);
        assert_eq!(
            amdf_status_domain(status),
            if code == 0 { 0 } else { domain }
        );
    }
    assert_eq!(amdf_make_api_status(AMDF_STATUS_CODE_DEVICE_LOST), 9);
}

#[test]
fn gpus_fall_into_families() {
    for (target, family) in TARGETS {
        let mut info = amdf_gpu_endpoint_info_t::default();
        [info.gfx_ip.major, info.gfx_ip.minor, info.gfx_ip.stepping] = target;
        assert_eq!(info.architecture(), family, "{target:?}");
    }
}

#[test]
fn timer_records_hold_the_high_word_first() {
    // SAFETY: the record is three 32-bit integers.
    let record: amdf_xdna_timer_record_t = unsafe { std::mem::transmute([7u32, 1, 0x8000_0002]) };
    assert_eq!((record.id, record.timestamp_ticks()), (7, 0x1_8000_0002));
}

#[test]
fn command_events_unpack() {
    let event = amdf_xdna_firmware_trace_event_t {
        arguments: EVENT_ARGUMENTS,
        ..Default::default()
    };
    assert_eq!(event.command_context(), 7);
    assert_eq!(event.command_opcode(), 0xbcde);
    assert_eq!(event.command_virtual_context(), 0x9a);
}

#[cfg(target_os = "linux")]
#[test]
fn the_c_functions_agree() {
    use std::process::Command;

    let statuses = STATUSES.map(|(domain, code, status)| format!("{{{domain}, {code}, {status}}}"));
    let targets = TARGETS.map(|([a, b, c], family)| format!("{{{a}, {b}, {c}, {family}}}"));
    let program = crate::scratch("inline").join("inline");
    crate::run(
        crate::c_compiler::compile(include_str!("inline.c"), &program)
            .args([
                "-std=c11",
                concat!("-I", env!("CARGO_MANIFEST_DIR"), "/include"),
            ])
            .arg(format!("-DSTATUSES={}", statuses.join(",")))
            .arg(format!("-DTARGETS={}", targets.join(",")))
            .arg(format!("-DEVENT_ARGUMENTS={EVENT_ARGUMENTS}")),
    );
    crate::run(&mut Command::new(&program));
    let failed_assertion = Command::new(&program)
        .current_dir(program.parent().unwrap())
        .arg("fail")
        .status()
        .unwrap();
    assert_eq!(failed_assertion.code(), None, "amdf_assert must abort");
}

//! The NPU's firmware recorder, which is shared by every process.

use amdf::ErrorKind;
use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "npu_trace":
    Npu(recorder_describes_itself),
    NpuRecorder(configure_refuses_bad_arguments),
    NpuRecorder(capture_shows_a_command_begin_and_end),
}

const EINVAL: Status = Status::errno(22);
const EVERY_CATEGORY: amdf_xdna_firmware_trace_categories_t = 0x1ff;

/// Skips where the driver lacks the service or the process lacks the privilege.
#[track_caller]
fn admitted(reply: Reply) -> Outcome {
    let is_denied = reply.means(&[ErrorKind::PermissionDenied]);
    require!(!is_denied, "this process may not call {}", reply.entry);
    reply.ok_or_skip()
}

fn recorder(npu: &Device<'_>) -> Outcome<amdf_xdna_firmware_trace_info_t> {
    let api = npu.api;
    let mut info = Slot::zeroed(1);
    let reply = ask!(
        api.xdna
            .device_query_firmware_trace_info(&npu.handle, &mut info)
    );
    require!(!reply.is(EINVAL), "the driver does not know the recorder");
    admitted(reply)?;
    Ok(info.get())
}

fn configure(npu: &Device<'_>, enabled: u32, categories: u32) -> Reply {
    let api = npu.api;
    // SAFETY: the device is live, and the other arguments are numbers.
    unsafe {
        call!(
            api.xdna
                .device_configure_firmware_trace(&npu.handle, enabled, categories)
        )
    }
}

/// Runs `work` on a recorder that nobody is using, and leaves it off whatever happens.
fn with_idle_recorder(npu: &Device<'_>, work: impl FnOnce() -> Outcome) -> Outcome {
    require!(
        recorder(npu)?.enabled == 0,
        "another program is using the recorder"
    );
    let outcome = work();
    let switched_off = configure(npu, 0, 0);
    outcome?;
    admitted(switched_off)?;
    ensure_eq!(recorder(npu)?.enabled, 0);
    Ok(())
}

fn recorder_describes_itself(npu: &Device<'_>) -> Outcome {
    let info = recorder(npu)?;
    ensure!(info.enabled <= 1);
    if info.enabled == 0 {
        ensure_eq!((info.categories, info.format_version), (0, 0));
    }
    ensure!(info.buffer_alignment.is_power_of_two());
    ensure!((1..=info.recommended_buffer_byte_length).contains(&info.minimum_buffer_byte_length));
    Ok(())
}

fn configure_refuses_bad_arguments(npu: &Device<'_>) -> Outcome {
    with_idle_recorder(npu, || {
        configure(npu, 2, EVERY_CATEGORY).expect(INVALID_ARGUMENT)?;
        configure(npu, 1, 0).expect(INVALID_ARGUMENT)?;
        ensure_eq!(recorder(npu)?.enabled, 0);
        Ok(())
    })
}

fn capture_shows_a_command_begin_and_end(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let program = NoOp::new(&context)?;
    let queue = KernelQueue::on_npu(&context)?;
    with_idle_recorder(npu, || {
        admitted(configure(npu, 1, EVERY_CATEGORY))?;
        let info = recorder(npu)?;
        ensure_eq!(info.enabled, 1);
        let format = info.format_version;
        require!(
            format == AMDF_XDNA_FIRMWARE_TRACE_FORMAT_2_0,
            "the recorder has format {format:#x}"
        );
        program.run(&queue)?;

        let (mut position, mut has_begun, mut has_ended) = (0, false, false);
        eventually("a command in the firmware trace", || {
            for event in read(npu, &info, &mut position)? {
                ensure_eq!(event.arguments >> 48, 0);
                has_begun |= event.event_id == AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_BEGIN;
                has_ended |=
                    has_begun && event.event_id == AMDF_XDNA_FIRMWARE_TRACE_EVENT_COMMAND_END;
            }
            Ok(has_ended)
        })
    })
}

fn read(
    npu: &Device<'_>,
    info: &amdf_xdna_firmware_trace_info_t,
    position: &mut u64,
) -> Outcome<Vec<amdf_xdna_firmware_trace_event_t>> {
    const EVENT_LENGTH: u64 = size_of::<amdf_xdna_firmware_trace_event_t>() as u64;
    let Device { api, handle, .. } = npu;
    let (format, capacity) = (info.format_version, info.recommended_buffer_byte_length);
    require!(
        info.buffer_alignment <= 8 && capacity <= 1 << 26,
        "the recorder needs unusual storage"
    );
    let mut buffer = Slot::<u64>::zeroed(capacity.div_ceil(8) as usize);
    let mut result = Slot::zeroed(1);
    // SAFETY: `buffer` has `capacity` bytes, with the alignment that was checked above.
    admitted(unsafe {
        call!(api.xdna.device_read_firmware_trace(
            handle,
            format,
            *position,
            buffer.storage(),
            capacity,
            &mut result
        ))
    })?;
    let amdf_observation_read_result_t {
        byte_offset,
        byte_length,
        next_position,
        flags,
        ..
    } = result.get();
    ensure!(byte_offset.saturating_add(byte_length) <= capacity.into());
    ensure_eq!((byte_offset % 8, byte_length % EVENT_LENGTH), (0, 0));
    ensure!(next_position >= *position || has(flags, AMDF_OBSERVATION_READ_FLAG_RESTART));
    *position = next_position;

    let words = &buffer.values()[byte_offset as usize / 8..][..byte_length as usize / 8];
    let event = |words: &[u64]| amdf_xdna_firmware_trace_event_t {
        timestamp: words[0],
        arguments: words[1],
        event_id: words[2] as u32,
        sequence: (words[2] >> 32) as u32,
    };
    Ok(words.chunks(3).map(event).collect())
}

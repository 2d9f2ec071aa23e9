//! GPU queues whose ring the host writes.

use amdf::format::aql::Signal;
use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "user_queue":
    Gpu(ring_has_the_requested_size),
    Gpu(create_refuses_bad_options),
    Gpu(queue_and_mapping_describe_themselves),
    Gpu(children_keep_parents_busy),
    Gpu(indices_are_monotonic_across_wraps),
    Gpu(aql_barrier_completes_its_signal),
}

fn families<'a>(gpu: &'a Device<'_>) -> Outcome<Vec<&'a amdf_queue_family_info_t>> {
    gpu.endpoint.families_for(USER, &[PM4, SDMA, AQL])
}

fn ring_has_the_requested_size(gpu: &Device<'_>) -> Outcome {
    for family in families(gpu)? {
        let allowed = family.minimum_ring_byte_length..=family.maximum_ring_byte_length;
        let default = UserQueue::new(gpu, family, 0)?.info.ring_byte_length;
        ensure!(
            default.is_power_of_two() && allowed.contains(&default),
            "the default ring has {default} bytes"
        );
        for length in [4 << 10, 16 << 10, 64 << 10] {
            if allowed.contains(&length) && length.is_multiple_of(family.ring_byte_length_alignment)
            {
                ensure_eq!(
                    UserQueue::new(gpu, family, length)?.info.ring_byte_length,
                    length
                );
            }
        }
    }
    Ok(())
}

fn create_refuses_bad_options(gpu: &Device<'_>) -> Outcome {
    type Request = amdf_gpu_user_queue_create_info_t;
    let api = gpu.api;
    for family in families(gpu)? {
        let valid = UserQueue::request(family, 0)?;
        let uneven = 3 * family.minimum_ring_byte_length;
        for (request, status) in [
            (
                Request {
                    priority: 0,
                    ..valid
                },
                INVALID_ARGUMENT,
            ),
            (
                Request {
                    producer_mode: 0,
                    ..valid
                },
                INVALID_ARGUMENT,
            ),
            (
                Request {
                    flags: 1 << 31,
                    ..valid
                },
                INVALID_ARGUMENT,
            ),
            (
                Request {
                    ring_byte_length: uneven,
                    ..valid
                },
                OUT_OF_RANGE,
            ),
        ] {
            refused(status, |out| {
                // SAFETY: the request names no scratch memory, so it holds only numbers.
                unsafe { call!(api.gpu.user_queue_create(&gpu.handle, &request, out)) }
            })?;
        }
    }
    Ok(())
}

fn queue_and_mapping_describe_themselves(gpu: &Device<'_>) -> Outcome {
    for family in families(gpu)? {
        let queue = UserQueue::new(gpu, family, 0)?;
        let info = queue.info;
        ensure_eq!(info.device_id.words, gpu.id);
        ensure_eq!(info.reset_epoch, gpu.reset_epoch);
        ensure_eq!(info.queue_family_ordinal, family.ordinal);
        ensure_eq!(info.command_type, family.command_type);
        ensure_eq!(info.format_version, family.format_version);
        ensure_eq!(info.format_features, family.format_features);
        ensure_eq!(info.producer_mode, AMDF_QUEUE_PRODUCER_MODE_SINGLE);
        ensure_eq!(info.priority, AMDF_QUEUE_PRIORITY_NORMAL);
        ensure!(has(
            info.capabilities,
            AMDF_USER_QUEUE_CAPABILITY_HOST_PRODUCER
        ));
        ensure!(info.queue_id.words != [0, 0]);

        let ring = queue.map()?;
        ensure_eq!(ring.info().queue_id.words, info.queue_id.words);
        ensure_eq!(ring.info().queue_reset_epoch, info.reset_epoch);
        ensure_eq!(ring.info().format_features, info.format_features);
        ensure_eq!(ring.info().producer_device_id.words, [0, 0]);
        ensure_eq!(ring.info().producer_reset_epoch, 0);

        let status = queue.status()?;
        ensure_eq!((status.producer_index, status.consumed_index), (0, 0));
        queue.wait_consumed(0).ok()?;
        queue.wait_consumed(64).expect(OUT_OF_RANGE)?;
    }
    Ok(())
}

fn children_keep_parents_busy(gpu: &Device<'_>) -> Outcome {
    let queue = UserQueue::new(gpu, families(gpu)?[0], 0)?;
    // SAFETY: `queue` is a child of the device.
    unsafe { gpu.handle.refuses_destroy() }?;
    let _ring = queue.map()?;
    // SAFETY: `_ring` is a child of the queue.
    unsafe { queue.handle.refuses_destroy() }
}

fn indices_are_monotonic_across_wraps(gpu: &Device<'_>) -> Outcome {
    for family in gpu.endpoint.families_for(USER, &[PM4, SDMA])? {
        let queue = UserQueue::new(gpu, family, family.minimum_ring_byte_length)?;
        let half = queue.info.ring_byte_length / 2;
        let half_in_index_units = if family.command_type == PM4 {
            half / 4
        } else {
            half
        };
        let padding = commands::padding(&gpu.endpoint.gpu_info()?, family, half as usize / 4)?;
        let mut ring = queue.map()?;
        for round in 1..=6 {
            // SAFETY: this is the queue's one mapping, and padding touches no memory.
            unsafe { ring.publish(&padding) }?;
            let status = queue.status()?;
            ensure_eq!(status.producer_index, round * half_in_index_units);
            ensure_eq!(status.consumed_index, round * half_in_index_units);
        }
    }
    Ok(())
}

fn aql_barrier_completes_its_signal(gpu: &Device<'_>) -> Outcome {
    let api = gpu.api;
    for family in gpu.endpoint.families_for(USER, &[AQL])? {
        let flags = AMDF_MEMORY_FLAG_HOST_COHERENT | AMDF_MEMORY_FLAG_QUEUE_STORAGE;
        let signal = Plan::system(api, &[gpu.access(READ_WRITE, flags)])?.create(PAGE)?;
        let view = signal.map()?;
        view.publish(0, &Signal::encode(2))?;
        let queue = UserQueue::new(gpu, family, 0)?;
        let mut ring = queue.map()?;
        let barrier = commands::barrier(signal.gpu_address()?)?;
        for (packets, remaining) in [(1, 1), (2, 0)] {
            let hold = api.hold();
            // SAFETY: this is the queue's one mapping. The barrier touches only the signal, which
            // the host only loads, and which the hold keeps until it has counted down.
            unsafe { ring.publish(&barrier) }?;
            eventually("the signal", || {
                Ok(view.load(Signal::VALUE_OFFSET as u64)? == remaining)
            })?;
            hold.release();
            ensure_eq!(queue.status()?.consumed_index, packets);
        }
    }
    Ok(())
}

//! NPU endpoints, devices and contexts.

use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "npu":
    NpuEndpoint(endpoint_info_names_a_known_target),
    GpuEndpoint(entries_refuse_a_gpu),
    Npu(device_info_is_plausible),
    Npu(context_create_refuses_bad_requests),
    Npu(context_matches_its_device),
    Npu(context_placement_follows_the_device),
    Npu(context_has_one_private_scope),
}

fn endpoint_info_names_a_known_target(endpoint: &Endpoint<'_>) -> Outcome {
    let info = endpoint.npu_info()?;
    ensure!(info.architecture != AMDF_XDNA_ARCHITECTURE_UNKNOWN);
    ensure!(!text(&info.target_id)?.is_empty());
    Ok(())
}

fn entries_refuse_a_gpu(gpu: &Endpoint<'_>) -> Outcome {
    let Endpoint { api, handle, .. } = gpu;
    refused(UNSUPPORTED, |out| {
        ask!(api.xdna.endpoint_query_info(handle, out))
    })?;
    let request: amdf_xdna_device_create_info_t = blank();
    refused(UNSUPPORTED, |out| {
        // SAFETY: the request holds only numbers, and its header is no larger than it is.
        unsafe { call!(api.xdna.device_create(handle, &request, out)) }
    })
}

fn device_info_is_plausible(npu: &Device<'_>) -> Outcome {
    let amdf_xdna_device_info_t {
        array,
        context,
        instruction,
        placement_modes,
        ..
    } = npu.npu_info()?;
    observe!(
        "array",
        "{} columns, {} rows",
        array.column_count,
        array.row_count
    );
    observe!(
        "contexts",
        "{} to {} columns, placement modes {placement_modes:#x}",
        context.minimum_column_count,
        context.maximum_column_count
    );
    ensure!(npu.id != [0, 0]);
    ensure!(array.column_count > 0 && array.row_count > 0 && array.column_stride > 0);
    if context.scheduling_modes != 0 {
        ensure!((1..=context.maximum_column_count).contains(&context.minimum_column_count));
        ensure!(context.maximum_column_count <= array.column_count);
        ensure!(context.column_count_granularity > 0);
    }
    if instruction.maximum_byte_length != 0 {
        ensure!(instruction.address_alignment.is_power_of_two());
        ensure!(instruction.byte_length_granularity > 0);
    }
    // SAFETY: the device is a child of its endpoint.
    unsafe { npu.endpoint.handle.refuses_destroy() }
}

fn context_create_refuses_bad_requests(npu: &Device<'_>) -> Outcome {
    type Request = amdf_xdna_context_create_info_t;
    let api = npu.api;
    let valid = npu.context_request()?;
    let too_many = npu
        .npu_info()?
        .context
        .maximum_column_count
        .saturating_add(1);
    for (request, status) in [
        (
            Request {
                acceptable_scheduling_modes: 0,
                ..valid
            },
            INVALID_ARGUMENT,
        ),
        (
            Request {
                acceptable_scheduling_modes: u32::MAX,
                ..valid
            },
            INVALID_ARGUMENT,
        ),
        (
            Request {
                logical_column_count: 0,
                ..valid
            },
            OUT_OF_RANGE,
        ),
        (
            Request {
                logical_column_count: too_many,
                ..valid
            },
            OUT_OF_RANGE,
        ),
    ] {
        refused(status, |out| {
            // SAFETY: the request holds only numbers, and its header is no larger than it is.
            unsafe { call!(api.xdna.context_create(&npu.handle, &request, out)) }
        })?;
    }
    Ok(())
}

fn context_matches_its_device(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let info = context.info;
    ensure!(info.id.words != [0, 0]);
    ensure_eq!(info.device_id.words, npu.id);
    ensure_eq!(info.reset_epoch, npu.reset_epoch);
    ensure_eq!(info.row_count, npu.npu_info()?.array.row_count);
    ensure_eq!(info.scheduling_mode, AMDF_XDNA_SCHEDULING_MODE_TIME_SLICED);
    ensure_eq!(
        info.logical_column_count,
        npu.context_request()?.logical_column_count
    );
    // SAFETY: `context` is a child of the device.
    unsafe { npu.handle.refuses_destroy() }
}

fn context_placement_follows_the_device(npu: &Device<'_>) -> Outcome {
    let api = npu.api;
    let device = npu.npu_info()?;
    let context = npu.context()?;
    let ask = |out: &mut Slot<_>| ask!(api.xdna.context_query_placement_info(&context.handle, out));
    if device.placement_modes == 0 {
        return refused(UNSUPPORTED, ask);
    }
    let placement = query(ask)?;
    ensure!(placement.column_count >= context.info.logical_column_count);
    if has(
        device.placement_modes,
        AMDF_XDNA_PLACEMENT_MODE_FIXED_FULL_ARRAY,
    ) {
        ensure_eq!(placement.column_origin, device.array.column_origin);
        ensure_eq!(placement.column_count, device.array.column_count);
    }
    Ok(())
}

fn context_has_one_private_scope(npu: &Device<'_>) -> Outcome {
    let context = npu.context()?;
    let scopes = context.scopes()?;
    ensure_eq!(scopes.len(), 1);
    ensure_eq!(scopes[0].info.kind, AMDF_MEMORY_SCOPE_KIND_PRIVATE);
    ensure_eq!(scopes[0].info.memory_profile_count, 1);
    let plan = context.private_plan()?;
    ensure_eq!(plan.profile.memory_class, AMDF_MEMORY_CLASS_PRIVATE);
    ensure!(has(
        plan.capabilities[0].address_kinds,
        1 << AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE
    ));
    plan.create(PAGE)?
        .address(AMDF_MEMORY_ADDRESS_XDNA_FIRMWARE)?;
    Ok(())
}

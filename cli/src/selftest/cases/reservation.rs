//! Stable addresses whose backing can be replaced.

use amdf::native::*;

use crate::selftest::check::*;
use crate::selftest::raw::*;

cases! { "reservation":
    Provider(rebinding_changes_only_its_slot),
    Provider(an_unbound_slot_takes_new_backing),
    Provider(bad_batch_changes_nothing),
    Provider(update_checks_its_ranges),
    Provider(read_only_view_cannot_flush),
    Provider(detach_keeps_the_address),
    AnyDevice(device_projection_binds_and_detaches),
    Gpu(gpu_reads_the_bound_backing),
}

type Update = amdf_memory_mapping_update_t;

/// A host reservation whose slots show those of the first source.
fn bound(api: &Api) -> Outcome<Reservation<'_>> {
    let reservation = Reservation::for_host(api)?;
    reservation
        .update(&[reservation.binding(0, 0, 0), reservation.binding(1, 0, 1)])
        .ok()?;
    Ok(reservation)
}

/// Checks what each slot shows, given as a source and one of its slots.
#[track_caller]
fn shows(reservation: &Reservation<'_>, view: &View<'_>, slots: [(usize, u64); 2]) -> Outcome {
    let expected = slots.map(|(source, slot)| reservation.content(source, slot));
    same_bytes(
        &view.read(0, reservation.info.byte_length)?,
        &expected.concat(),
    )
}

fn rebinding_changes_only_its_slot(api: &Api) -> Outcome {
    let reservation = bound(api)?;
    let view = reservation.map(MAP_READ_WRITE)?;
    ensure_eq!(reservation.info.address_kind, AMDF_MEMORY_ADDRESS_HOST);
    ensure_eq!(view.info.pointer as u64, reservation.info.address);
    shows(&reservation, &view, [(0, 0), (0, 1)])?;
    reservation.update(&[reservation.binding(0, 1, 1)]).ok()?;
    shows(&reservation, &view, [(1, 1), (0, 1)])?;

    let length = reservation.slot_length;
    let written = pattern(9, length);
    view.write(0, &written)?;
    let [old, new] = &reservation.sources;
    same_bytes(&new.map()?.read(length, length)?, &written)?;
    same_bytes(&old.map()?.read(0, 2 * length)?, &pattern(0, 2 * length))
}

fn an_unbound_slot_takes_new_backing(api: &Api) -> Outcome {
    let reservation = bound(api)?;
    let view = reservation.map(MAP_READ_WRITE)?;
    reservation.update(&[reservation.hole(1)]).ok()?;
    reservation.update(&[reservation.binding(1, 1, 0)]).ok()?;
    shows(&reservation, &view, [(0, 0), (1, 0)])
}

fn bad_batch_changes_nothing(api: &Api) -> Outcome {
    let reservation = bound(api)?;
    let unprepared = Plan::system(api, &[])?.create(reservation.slot_length)?;
    let view = reservation.map(MAP_READ_WRITE)?;
    let (first, second) = (reservation.binding(0, 1, 0), reservation.binding(1, 1, 0));
    let mut bad_entries = vec![Update {
        source_byte_offset: 1,
        ..second
    }];
    if !has(unprepared.info.flags, AMDF_MEMORY_FLAG_HOST_MAPPING_SOURCE) {
        bad_entries.push(Update {
            memory: unprepared.handle.pointer(),
            ..second
        });
    }
    for bad in bad_entries {
        reservation.update(&[first, bad]).expect(UNSUPPORTED)?;
        shows(&reservation, &view, [(0, 0), (0, 1)])?;
    }
    reservation.update(&[first, second]).ok()?;
    shows(&reservation, &view, [(1, 0), (1, 0)])
}

fn update_checks_its_ranges(api: &Api) -> Outcome {
    let reservation = Reservation::for_host(api)?;
    let valid = reservation.binding(0, 0, 0);
    reservation.update(&[]).ok()?;
    reservation
        .update(&[valid, valid])
        .expect(INVALID_ARGUMENT)?;
    for outside in [
        Update {
            byte_length: 0,
            ..valid
        },
        reservation.binding(Reservation::SLOTS, 0, 0),
        reservation.binding(0, 0, Reservation::SLOTS),
    ] {
        reservation.update(&[outside]).expect(OUT_OF_RANGE)?;
    }
    Ok(())
}

fn read_only_view_cannot_flush(api: &Api) -> Outcome {
    let reservation = bound(api)?;
    let view = reservation.map(AMDF_MEMORY_MAP_FLAG_READ)?;
    ensure_eq!(view.info.flags, AMDF_MEMORY_MAP_FLAG_READ);
    view.cache(AMDF_HOST_CACHE_OPERATION_FLUSH, 0, 1)
        .expect(FAILED_PRECONDITION)?;
    view.cache(AMDF_HOST_CACHE_OPERATION_INVALIDATE, 0, 1)
        .ok()?;
    shows(&reservation, &view, [(0, 0), (0, 1)])
}

fn detach_keeps_the_address(api: &Api) -> Outcome {
    let reservation = bound(api)?;
    let view = reservation.map(MAP_READ_WRITE)?;
    reservation.detach().ok()?;
    reservation
        .update(&[reservation.binding(0, 1, 1), reservation.binding(1, 1, 0)])
        .ok()?;
    shows(&reservation, &view, [(1, 1), (1, 0)])
}

fn device_projection_binds_and_detaches(device: &Device<'_>) -> Outcome {
    let reservation = Reservation::for_device(device)?;
    let Reservation {
        info, capabilities, ..
    } = &reservation;
    ensure_eq!(info.device_id.words, device.id);
    ensure_eq!(info.reset_epoch, device.reset_epoch);
    ensure_eq!((info.ordinal, info.mapping_access_ordinal), (0, 0));
    ensure!(info.address_kind != AMDF_MEMORY_ADDRESS_HOST);
    ensure_eq!(info.address % capabilities.reservation_granularity, 0);
    ensure!(info.address >= capabilities.minimum_address);
    ensure!(info.address.saturating_add(info.byte_length - 1) <= capabilities.maximum_address);
    reservation.update(&[reservation.binding(1, 0, 0)]).ok()?;
    reservation.detach().ok()?;
    reservation.update(&[reservation.binding(0, 1, 1)]).ok()
}

fn gpu_reads_the_bound_backing(gpu: &Device<'_>) -> Outcome {
    let family = transfer_families(gpu)?[0];
    let reservation = Reservation::for_device(gpu)?;
    let length = reservation.slot_length.min(PAGE);
    let destination = Plan::system(gpu.api, &[gpu.access(READ_WRITE, 0)])?.create(length)?;
    let transfer = Transfer {
        source: reservation.info.address + reservation.slot_length,
        destination: destination.gpu_address()?,
        length,
    };
    for (source, slot) in [(0, 0), (1, 1)] {
        reservation
            .update(&[reservation.binding(1, source, slot)])
            .ok()?;
        transfer.run(gpu, family)?;
        let expected = reservation.content(source, slot);
        same_bytes(
            &destination.download(0, length)?,
            &expected[..length as usize],
        )?;
    }
    Ok(())
}

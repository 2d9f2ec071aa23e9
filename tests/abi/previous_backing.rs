//! An update names the backing that it replaces. Where the headers have that field, the mock reports
//! a false claim, and `cleanly` fails on any report.

use amdf::gpu::KernelQueue;
use amdf::info::CommandType;
use amdf::memory::{Pool, Reservation};
use amdf::mock::Machine;
use amdf::{Device, ErrorKind, Result, Status, Stream};

use crate::support::{assert_error, cleanly, halo, on};

const UPDATE: &str = "core.memory_reservation_update";
/// A whole number of pages on every host.
const UNIT: usize = 64 << 10;

fn reserve(gpus: &[&Device]) -> Result<Reservation> {
    let builder = Reservation::builder(&gpus[0].fabric()).granularity(UNIT);
    gpus.iter()
        .fold(builder, |builder, gpu| builder.device(gpu))
        .reserve(2 * UNIT)
}

/// Blocks of one slab, so that only their offsets tell them apart.
fn blocks(reservation: &Reservation) -> Result<Pool> {
    Pool::new(&reservation.backing().alignment(UNIT))
}

/// The first byte of the reservation, as `gpu` reads it.
fn first_byte(gpu: &Device, reservation: &Reservation) -> Result<u8> {
    Ok(Stream::new(gpu)?
        .read_back(reservation.slice(..1)?)?
        .wait()?[0])
}

#[test]
fn rebind_and_unbind_name_the_memory_and_its_offset() {
    cleanly(halo(), |_, fabric| {
        let gpu = fabric.open_gpu()?;
        let mut reservation = reserve(&[&gpu])?;
        let pool = blocks(&reservation)?;
        reservation.bind(UNIT, pool.copied(&[1; UNIT])?)?;
        reservation.bind(0, pool.copied(&[2; UNIT])?)?;
        let second = reservation.rebind(0, pool.copied(&[3; UNIT])?)?;
        assert_eq!(
            (second.view(..1)?[0], first_byte(&gpu, &reservation)?),
            (2, 3)
        );
        assert_eq!(reservation.unbind(0)?.view(..1)?, [3]);
        reservation.bind(0, second)?;
        assert_eq!(reservation.detach()?.len(), 2);
        reservation.bind(0, pool.copied(&[4; UNIT])?)?;
        assert_eq!(first_byte(&gpu, &reservation)?, 4);
        Ok(())
    });
}

#[test]
fn a_rollback_names_the_backing_that_it_takes_out_again() {
    on(Machine::Mi300x8, |mock, fabric| {
        let endpoints = fabric.endpoints()?;
        let gpus = [endpoints[0].open()?, endpoints[1].open()?];
        let mut reservation = reserve(&[&gpus[0], &gpus[1]])?;
        let pool = blocks(&reservation)?;
        let refuse_second_gpu = || mock.fail(UPDATE, 2, Status::UNSUPPORTED);

        refuse_second_gpu()?;
        assert!(reservation.bind(0, pool.copied(&[1; UNIT])?).is_err());
        reservation.bind(0, pool.copied(&[2; UNIT])?)?;
        refuse_second_gpu()?;
        assert!(reservation.rebind(0, pool.copied(&[3; UNIT])?).is_err());
        refuse_second_gpu()?;
        assert!(reservation.unbind(0).is_err());
        // Each refused change was made for the first GPU, refused for the second, and undone.
        assert_eq!(mock.calls(UPDATE), 3 * 3 + 2);
        for gpu in &gpus {
            assert_eq!(first_byte(gpu, &reservation)?, 2);
        }
        assert_eq!(reservation.unbind(0)?.view(..1)?, [2]);
        Ok(())
    });
}

#[test]
fn a_queued_update_names_what_the_updates_before_it_leave() {
    on(Machine::StrixHaloWindows, |mock, fabric| {
        let gpu = fabric.open_gpu()?;
        let mut queue = KernelQueue::builder(&gpu, CommandType::PM4).build()?;
        let mut reservation = reserve(&[&gpu])?;
        let pool = blocks(&reservation)?;
        reservation.bind(0, pool.copied(&[1; UNIT])?)?;
        let gate = mock.hold();
        queue.rebind(&mut reservation, 0, pool.copied(&[2; UNIT])?)?;
        queue.unbind(&mut reservation, 0)?;
        queue.bind(&mut reservation, 0, pool.copied(&[3; UNIT])?)?;
        let last = queue.rebind(&mut reservation, 0, pool.copied(&[4; UNIT])?)?;
        drop(gate);
        last.wait()?;
        assert_eq!(reservation.reclaim()?.len(), 3);
        assert_eq!(reservation.unbind(0)?.view(..1)?, [4]);
        Ok(())
    });
}

#[test]
fn the_mock_reports_a_false_claim() -> Result<()> {
    let mock = halo();
    let gpu = mock.open()?.open_gpu()?;
    let mut reservation = reserve(&[&gpu])?;
    reservation.bind(0, reservation.backing().zeroed(UNIT)?)?;
    // An unbind from before ABI 15, whose zeros now claim that the range is a hole.
    let unbind = amdf::native::amdf_memory_mapping_update_t {
        byte_length: UNIT as u64,
        ..Default::default()
    };
    let update = gpu
        .fabric()
        .native_api()
        .core()
        .memory_reservation_update
        .unwrap();
    // SAFETY: nothing uses the range, and the reservation is only dropped afterwards.
    let status = unsafe { update(reservation.native_handle(), 0, 1, &unbind) };
    assert_eq!(status, 0);
    let rules = Vec::from_iter(mock.violations().iter().map(|found| found.rule()));
    let expected = cfg!(amdf_has_previous_memory).then_some("false-previous-backing");
    assert_eq!(rules, expected.as_slice());
    Ok(())
}

#[test]
fn a_block_must_start_at_a_multiple_of_the_unit() {
    cleanly(halo(), |mock, fabric| {
        let mut reservation = reserve(&[&fabric.open_gpu()?])?;
        let pool = Pool::new(&reservation.backing())?;
        let _first_page = pool.zeroed::<u8>(4096)?;
        let refused = reservation.bind(0, pool.copied(&[1; UNIT])?).unwrap_err();
        assert_error(
            refused.error(),
            ErrorKind::Unsupported,
            "starts 4096 bytes into",
        );
        assert_eq!(mock.calls(UPDATE), 0);
        Ok(())
    });
}

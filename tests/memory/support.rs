#[path = "../support/rig.rs"]
mod rig;

use amdf::memory::Reservation;
use amdf::{Device, Fabric, Result, Status};

pub(crate) use self::rig::*;

pub(crate) const PAGE: usize = 4096;
/// A whole number of pages on every system, which is what the host can bind in a reservation.
pub(crate) const HOST_PAGE: usize = 16384;
/// A failure of the driver, after which the provider promises nothing.
pub(crate) const EIO: Status = Status::errno(5);

/// A reservation of eight host pages for the host and `devices`.
pub(crate) fn eight_pages(fabric: &Fabric, devices: &[&Device]) -> Result<Reservation> {
    let mut builder = Reservation::builder(fabric).host();
    for device in devices {
        builder = builder.device(device);
    }
    builder.reserve(8 * HOST_PAGE)
}

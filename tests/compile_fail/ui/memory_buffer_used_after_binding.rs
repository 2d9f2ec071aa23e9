use amdf::memory::Reservation;

fn alias(reservation: &mut Reservation) -> amdf::Result<()> {
    let mut buffer = reservation.backing().zeroed(4096)?;
    reservation.bind(0, buffer)?;
    buffer.view_mut(..)?.swap_with_slice(reservation.view_mut(..4096)?);
    Ok(())
}

fn main() {}

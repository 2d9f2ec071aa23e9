use amdf::memory::Reservation;

fn view_a_hole(reservation: &mut Reservation) -> amdf::Result<u8> {
    let view = reservation.view(..1)?;
    reservation.unbind(0)?;
    Ok(view[0])
}

fn submit_a_hole(reservation: &mut Reservation) -> amdf::Result<usize> {
    let slice = reservation.slice(..1)?;
    reservation.detach()?;
    Ok(slice.len())
}

fn main() {}

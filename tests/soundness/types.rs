//! What the public types allow, and callers' code that misbehaves inside a call.

use std::cell::Cell;
use std::io::{self, Read};
use std::ops::{Bound, RangeBounds};
use std::panic::{AssertUnwindSafe, catch_unwind};

use amdf::Buffer;
use amdf::memory::{Binding, SliceMut};
use amdf::mock::Machine;

use crate::support::{HOST_PAGE as PAGE, *};

/// Does not compile if `$type` has `$bound`, since two impls then apply.
macro_rules! assert_lacks {
    ($type:ty: $bound:path) => {
        const _: fn() = {
            trait Lacks<Why> {
                fn check() {}
            }
            impl<T> Lacks<()> for T {}
            impl<T: $bound> Lacks<u8> for T {}
            <$type as Lacks<_>>::check
        };
    };
}

// Each would let two threads submit writes to one buffer at once.
assert_lacks!(Binding<'static>: Sync);
assert_lacks!(Binding<'static>: Clone);
assert_lacks!(SliceMut<'static, u8>: Clone);
assert_lacks!(Buffer: Clone);
#[cfg(feature = "kernels")]
assert_lacks!(amdf::stream::Argument<'static>: Sync);

/// `..PAGE` when it is first asked, and `..` from then on.
#[derive(Default)]
struct Growing(Cell<bool>);

impl RangeBounds<usize> for Growing {
    fn start_bound(&self) -> Bound<&usize> {
        Bound::Unbounded
    }

    fn end_bound(&self) -> Bound<&usize> {
        if self.0.replace(true) {
            Bound::Unbounded
        } else {
            Bound::Excluded(&PAGE)
        }
    }
}

#[test]
#[cfg_attr(windows, ignore = "the mock has no host reservations on Windows")]
fn a_range_cannot_grow_over_a_hole_after_it_was_checked() {
    on(Machine::StrixHalo, |_, fabric| {
        let mut reservation = eight_pages(fabric, &[&fabric.open_gpu()?])?;
        reservation.bind(0, reservation.backing().zeroed(PAGE)?)?;
        assert_eq!(reservation.view(Growing::default())?.len(), PAGE);
        assert_eq!(reservation.view_mut(Growing::default())?.len(), PAGE);
        assert_eq!(reservation.slice(Growing::default())?.len(), PAGE);
        assert_eq!(reservation.slice_mut(Growing::default())?.len(), PAGE);
        Ok(())
    });
}

/// Keeps what it is given to fill, and panics.
struct Nosy<'a>(&'a mut Vec<u8>);

impl Read for Nosy<'_> {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        self.0.extend_from_slice(into);
        panic!("as planned");
    }
}

#[test]
fn a_reader_sees_no_old_bytes_and_may_panic() {
    on(Machine::StrixHalo, |_, fabric| {
        let builder = Buffer::builder(fabric).device(&fabric.open_npu()?);
        let mut seen = Vec::new();
        let read = AssertUnwindSafe(|| builder.read_from::<u8>(100, Nosy(&mut seen)));
        assert!(catch_unwind(read).is_err());
        assert_eq!(seen, [0; 100]);
        Ok(())
    });
}

//! What the order of a stream's work says about its times.

/// A moment that is known to lie between two readings of the host clock, both included.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Moment {
    pub(super) earliest: u64,
    pub(super) latest: u64,
}

impl Moment {
    /// What both allow; `None` if they contradict each other.
    pub(super) fn intersection(self, other: Self) -> Option<Self> {
        let earliest = self.earliest.max(other.earliest);
        let latest = self.latest.min(other.latest);
        (earliest <= latest).then_some(Self { earliest, latest })
    }

    /// Narrows it to what `other` allows too, unless the two contradict each other.
    pub(super) fn narrow(&mut self, other: Self) {
        *self = self.intersection(other).unwrap_or(*self);
    }
}

/// Narrows `moments`, which are known to have come in this order.
pub(super) fn narrow_in_order(moments: &mut [Moment]) {
    let mut earliest = 0;
    for moment in moments.iter_mut() {
        let latest = u64::MAX;
        moment.narrow(Moment { earliest, latest });
        earliest = moment.earliest;
    }
    let mut latest = u64::MAX;
    for moment in moments.iter_mut().rev() {
        let earliest = 0;
        moment.narrow(Moment { earliest, latest });
        latest = moment.latest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn narrowed<const N: usize>(bounds: [[u64; 2]; N]) -> [[u64; 2]; N] {
        let mut moments = bounds.map(|[earliest, latest]| Moment { earliest, latest });
        narrow_in_order(&mut moments);
        moments.map(|moment| [moment.earliest, moment.latest])
    }

    #[test]
    fn a_well_known_moment_bounds_those_on_both_sides() {
        let bounds = [[0, 100], [0, 90], [40, 42], [5, 100], [50, 100]];
        let expected = [[0, 42], [0, 42], [40, 42], [40, 100], [50, 100]];
        assert_eq!(narrowed(bounds), expected);
    }

    #[test]
    fn a_contradiction_narrows_nothing() {
        let bounds = [[50, 60], [10, 20]];
        assert_eq!(narrowed(bounds), bounds);
    }
}

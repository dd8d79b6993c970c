//! Closed intervals of floats.

/// The closed interval `[low, high]`. Either bound may be infinite.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    pub low: f32,
    pub high: f32,
}

impl Interval {
    pub const UNBOUNDED: Interval = Interval::new(f32::NEG_INFINITY, f32::INFINITY);

    pub const fn new(low: f32, high: f32) -> Interval {
        Interval { low, high }
    }

    /// Returns the interval that contains only `value`.
    pub const fn from_point(value: f32) -> Interval {
        Interval::new(value, value)
    }

    pub fn contains(self, value: f32) -> bool {
        (self.low..=self.high).contains(&value)
    }

    /// Returns the smallest interval that contains both `self` and `other`. NaN bounds are ignored.
    pub fn union(self, other: Interval) -> Interval {
        Interval::new(self.low.min(other.low), self.high.max(other.high))
    }
}

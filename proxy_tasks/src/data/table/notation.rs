//! Cells that can be read in two ways, such as `1,234` and `01/02/2024`.

use std::cmp::Ordering;

/// One of two ways to write numbers, or one of two ways to write dates.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::data) enum Notation {
    /// A decimal point, or the month before the day.
    #[default]
    Primary,
    /// A decimal comma, or the day before the month.
    Alternative,
}

/// The value of a cell in each notation. It is NaN in a notation in which the cell is invalid.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(in crate::data) struct Readings {
    pub primary: f64,
    pub alternative: f64,
}

impl Readings {
    /// The readings of a cell that is neither a number nor a date.
    pub const NONE: Readings = Readings {
        primary: f64::NAN,
        alternative: f64::NAN,
    };

    /// Creates the readings of a cell that has the same value in both notations.
    #[inline]
    pub fn new(value: f64) -> Readings {
        Readings {
            primary: value,
            alternative: value,
        }
    }

    /// Creates the readings of a cell, unless it is invalid in both notations.
    pub fn from_options(primary: Option<f64>, alternative: Option<f64>) -> Option<Readings> {
        primary.or(alternative)?;
        Some(Readings {
            primary: primary.unwrap_or(f64::NAN),
            alternative: alternative.unwrap_or(f64::NAN),
        })
    }

    /// Returns the value in `notation`, if the cell is valid in it.
    #[inline]
    pub fn get(&self, notation: Notation) -> Option<f64> {
        let value = match notation {
            Notation::Primary => self.primary,
            Notation::Alternative => self.alternative,
        };
        (!value.is_nan()).then_some(value)
    }

    /// Returns the value in the first notation in which the cell is valid.
    #[inline]
    pub fn get_any(&self) -> f64 {
        self.get(Notation::Primary).unwrap_or(self.alternative)
    }

    /// Whether the cell is invalid in both notations.
    #[inline]
    pub fn is_none(&self) -> bool {
        self.primary.is_nan() & self.alternative.is_nan()
    }

    /// Whether the cell is valid in both notations, with different values.
    #[inline]
    pub fn is_ambiguous(&self) -> bool {
        self.primary
            .partial_cmp(&self.alternative)
            .is_some_and(Ordering::is_ne)
    }
}

//! The numeric literals of a program, and the names of those that are hyperparameters.

/// The name of the constant that is a factor of the whole update.
pub const STEP_SIZE: &str = "step_size";
/// The name of the constant that is the threshold of gradient clipping.
pub const MAX_NORM: &str = "max_norm";
/// The name of the constant that is the coefficient of decoupled weight decay.
pub const WEIGHT_DECAY: &str = "weight_decay";

/// A numeric literal and its location in a program.
#[derive(Clone, Debug, PartialEq)]
pub struct Constant {
    /// The name of the variable, if the literal's statement is `name = literal`.
    pub name: Option<String>,
    /// The value of the literal.
    pub value: f32,
    pub(crate) statement_index: usize,
    pub(crate) arg_index: usize,
}

impl Constant {
    pub(crate) fn has_name(&self, name: &str) -> bool {
        self.name.as_deref() == Some(name)
    }

    /// Whether the constant is named [`STEP_SIZE`] or [`WEIGHT_DECAY`].
    pub fn is_step_size_or_weight_decay(&self) -> bool {
        self.has_name(STEP_SIZE) || self.has_name(WEIGHT_DECAY)
    }

    /// Whether the constant is tunable. An unnamed 0, 1 or 2 is part of a formula.
    pub fn is_hyperparameter(&self) -> bool {
        self.name.is_some() || ![0.0, 1.0, 2.0].contains(&self.value.abs())
    }

    /// Returns `value * factor`, rounded to `digit_count` significant digits.
    ///
    /// A value in `[0.8, 1)` that is not the step size or the weight decay is treated as a decay
    /// rate: `1 - value` is scaled and rounded instead.
    pub fn compute_scaled_value(&self, factor: f64, digit_count: usize) -> f32 {
        let scale = |value: f64| round_to_significant_digits(value * factor, digit_count);
        let value = f64::from(self.value);
        if !self.is_step_size_or_weight_decay() && (0.8..1.0).contains(&self.value) {
            (1.0 - scale(1.0 - value)) as f32
        } else {
            scale(value) as f32
        }
    }
}

/// Rounds `value` to `digit_count` significant decimal digits. `digit_count` must be at least 1.
pub fn round_to_significant_digits(value: f64, digit_count: usize) -> f64 {
    format!("{value:.*e}", digit_count - 1)
        .parse()
        .expect("a formatted float parses")
}

//! A point in the tuner's search space.

use dsl::transform::tune_constant;
use dsl::{Constant, Program, STEP_SIZE};

pub(super) const SIGNIFICANT_DIGIT_COUNT: usize = 3;

/// A program with its constants, and the changes to the tasks that go with it.
#[derive(Clone, Debug)]
pub struct Hyperparameters {
    /// The program, whose constants are the hyperparameters.
    pub program: Program,
    /// A factor on the step size for each task. Empty if all tasks share one step size.
    pub step_scales: Vec<f32>,
    /// The mean horizon that it was tuned for, if it has been tuned.
    pub tuned_step_count: Option<f64>,
}

impl Hyperparameters {
    /// Returns a copy with `constant` multiplied by `exp(log_factor)`, to three digits.
    pub fn scale_constant(&self, constant: &Constant, log_factor: f64) -> Hyperparameters {
        let mut scaled = self.clone();
        let value = constant.compute_scaled_value(log_factor.exp(), SIGNIFICANT_DIGIT_COUNT);
        if log_factor != 0.0 && value.is_finite() {
            tune_constant(&mut scaled.program, constant, value);
        }
        scaled
    }

    /// Returns the step size.
    ///
    /// # Panics
    /// If the program has none. Every program that the tuner proposes or returns has one.
    pub fn get_step_size(&self) -> Constant {
        self.program
            .find_constant(STEP_SIZE)
            .expect("the step size has been named")
    }
}

impl From<&Program> for Hyperparameters {
    fn from(program: &Program) -> Hyperparameters {
        Hyperparameters {
            program: program.clone(),
            step_scales: Vec::new(),
            tuned_step_count: None,
        }
    }
}

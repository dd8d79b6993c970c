//! The value of a program's `lr` input over a training run.

use serde::{Deserialize, Serialize};

/// The shape of a schedule after its warm-up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Decay {
    /// Falls to 0 along a straight line.
    #[default]
    Linear,
    /// Falls to 0 along half a cosine period.
    Cosine,
    /// Stays at 1.
    Constant,
}

/// A linear warm-up to 1, followed by a decay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Schedule {
    /// The fraction of the steps over which `lr` rises to 1.
    pub warmup: f32,
    /// The shape of the remaining steps.
    pub decay: Decay,
}

impl Default for Schedule {
    fn default() -> Self {
        Schedule {
            warmup: 0.05,
            decay: Decay::Linear,
        }
    }
}

impl std::fmt::Display for Schedule {
    fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(formatter, "{:?} after {} warm-up", self.decay, self.warmup)
    }
}

impl Schedule {
    /// Returns the value at the zero-based `step_index` of `step_count` steps. It is never 0.
    pub fn compute_value(&self, step_index: u32, step_count: u32) -> f32 {
        let warmup_step_count = (self.warmup * step_count as f32 + 0.5) as u32;
        if step_index < warmup_step_count {
            return (step_index + 1) as f32 / warmup_step_count as f32;
        }
        let remaining_fraction =
            (step_count - step_index) as f32 / (step_count - warmup_step_count) as f32;
        match self.decay {
            Decay::Linear => remaining_fraction,
            Decay::Cosine => kernels::Unary::Sin
                .evaluate(remaining_fraction * std::f32::consts::FRAC_PI_2)
                .powi(2),
            Decay::Constant => 1.0,
        }
    }
}

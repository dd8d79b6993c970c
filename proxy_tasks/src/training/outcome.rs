//! The result of training once on one task.

use serde::{Deserialize, Serialize};

/// The number of points in [`Outcome::curve`].
pub const CURVE_POINT_COUNT: usize = 20;
/// The number of shards in [`Outcome::shard_losses`].
pub const SHARD_COUNT: usize = 8;

/// How one training run ended.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The final loss on the scored split, or `None` if training diverged.
    pub loss: Option<f64>,
    /// The fraction of correct predictions, for a classification task.
    pub accuracy: Option<f64>,
    /// The number of steps taken, which is less than the horizon if training diverged.
    pub step_count: u32,
    /// The mean training loss in equal intervals of the horizon. Only for the test split.
    pub curve: Option<[f32; CURVE_POINT_COUNT]>,
    /// The final loss on consecutive shards of the scored examples, from which their sampling
    /// error is estimated. Only for a small test split.
    pub shard_losses: Option<[f32; SHARD_COUNT]>,
}

impl Outcome {
    /// An outcome that has only a loss.
    pub fn from_loss(loss: f64, step_count: u32) -> Outcome {
        Outcome {
            loss: Some(loss),
            ..Outcome::from_divergence(step_count)
        }
    }

    /// The outcome of a run that diverged after `step_count` steps.
    pub fn from_divergence(step_count: u32) -> Outcome {
        Outcome {
            loss: None,
            accuracy: None,
            step_count,
            curve: None,
            shard_losses: None,
        }
    }
}

//! Compares programs by their updates on recorded gradients, without training with them.

mod constant_fit;
mod gradient_trace;
mod norm_matching;
mod ranking;
mod recognition;
mod scale_profile;
mod synthetic_trace;

pub use gradient_trace::{GradientTrace, Update, compute_dot};
pub use norm_matching::match_update_norms;
pub use ranking::{Resemblance, Similarity};
pub use recognition::{Recognition, recognize_builtin};
pub use scale_profile::{ScaleProfile, measure_size_dependence};

//! Deterministic transformations. Each takes a program and returns a new one.
//!
//! [`apply_identity`] and [`list_bypasses`] require the output of [`convert_to_ssa`]. They keep the
//! index of every statement, so one can be applied to the result of another.

mod algebra;
mod bypass;
mod constant_names;
mod generated_names;
mod hyperparameters;
mod inheritance;
mod model_size;
mod name_candidates;
mod naming;
mod normalize;
mod prune;
mod reduction;
mod ssa;
mod training_options;

pub use algebra::{Rewrite, apply_all_identities, apply_identity};
pub use bypass::{Bypass, list_bypasses};
pub(crate) use hyperparameters::update_step_size_name;
pub use hyperparameters::{
    ensure_step_size, ensure_weight_decay, get_weight_decay, has_internal_step_size,
    scale_step_size, tune_constant,
};
pub use inheritance::{find_closest_start, inherit_annotations};
pub use model_size::{ModelGrowth, emulate_growth};
pub use naming::{assign_descriptive_names, name_values};
pub use normalize::normalize_program;
pub use prune::prune;
pub use reduction::find_reduction;
pub use ssa::convert_to_ssa;
pub use training_options::{TrainingOption, remove_warmup_and_clipping, set_training_options};

//! Analyses, which compute facts about a program without running or changing it.
//!
//! Some require a program in SSA form, in which each variable is assigned at most once and no
//! parameter is assigned; see `transform::convert_to_ssa`.

mod cost;
pub(crate) mod dataflow;
mod frozen;
pub(crate) mod graph;
pub(crate) mod hyperparameters;
pub(crate) mod liveness;
pub(crate) mod ranges;
mod scale;
pub(crate) mod storage;
mod tied_constants;
pub(crate) mod type_check;
pub(crate) mod type_error;
pub(crate) mod type_inference;
pub(crate) mod usage;
mod validation;

pub use cost::{
    CostClass, FLOPS_PER_COST_UNIT, ResourceEstimate, estimate_cost, estimate_resources,
};
pub use frozen::{FrozenSignature, is_frozen, keeps_frozen_lines};
pub use graph::{Graph, ProgramHash, compute_structure_hash};
pub use hyperparameters::is_used_as_fraction;
pub use liveness::{Liveness, find_live_calls};
pub use scale::{
    MAX_SQUARE_SIDE, OversizedSquare, REFERENCE_MODEL, REFERENCE_WIDTH,
    find_oversized_reference_tensor, find_oversized_square, keeps_fitting_reference_model,
    list_gpt_tensors,
};
pub use tied_constants::{TiedConstant, find_tied_constants};
pub use type_inference::{infer_state_types, infer_types};
pub use validation::build_program;

//! The optimizer language: its representation, analyses, transformations and interpreter.
//!
//! ```
//! use optforge_dsl::{Graph, builtin, transform};
//!
//! let lion = builtin::get_program("lion").unwrap();
//! assert_eq!(Graph::new(&lion).state_count(), 1);
//! assert_eq!(transform::prune(&lion).call_count(), 7);
//! ```
//!
//! Each module depends only on modules above it in this table. The crate does no I/O.
//!
//! | module | responsibility |
//! |---|---|
//! | `ir` | types, tensor roles, programs and the function table |
//! | [`analysis`] | type checking, liveness, value ranges, the canonical graph and its cost |
//! | [`syntax`] | source text to programs, and back |
//! | [`transform`] | deterministic rewrites of programs |
//! | `mutation` | random changes within a search space |
//! | [`difference`] | the changes between two programs, and how to undo each |
//! | `compiler` | a graph to tapes for the kernels' machine |
//! | `runtime` | the optimizer that runs those tapes on a model's tensors |
//! | [`export`] | equations, and PyTorch, Optax and LaTeX source |

#![warn(missing_docs)]

pub mod analysis;
pub mod builtin;
mod compiler;
pub mod difference;
pub mod export;
mod hazards;
mod ir;
mod mutation;
mod runtime;
mod square_sizes;
mod suggestion;
pub mod syntax;
pub mod transform;

pub use analysis::{Graph, Liveness, ProgramHash, build_program};
pub use hazards::{Hazard, find_hazards};
pub use ir::{
    Arg, Constant, Expr, Func, Function, FunctionSet, IrError, MAX_NORM, MAX_STATE_COUNT, PerRole,
    Program, STEP_SIZE, Statement, TensorRole, TensorSpec, Type, Var, WEIGHT_DECAY,
    round_to_significant_digits,
};
pub use mutation::{
    EVALUATION_WEIGHTS, Mutant, Mutation, Mutator, ScaleParameter, ScaleTarget, SearchSpace,
};
pub use runtime::{Layout, Optimizer, Tensors, TensorsMut};
pub use square_sizes::{SquareSizeError, check_square_sizes};
pub use suggestion::{find_closest_name, format_suggestion};
pub use syntax::{SyntaxError, parse};

//! The intermediate representation: types, tensor roles, programs and the function table.

mod comments;
mod constant;
mod error;
pub(crate) mod function;
mod interval;
mod program;
mod role;
mod statement;
mod types;

pub(crate) use comments::{Comments, LineComments};
pub use constant::{Constant, MAX_NORM, STEP_SIZE, WEIGHT_DECAY, round_to_significant_digits};
pub use error::IrError;
pub use function::{Func, Function, FunctionSet};
pub(crate) use interval::Interval;
pub use program::Program;
pub use role::{PerRole, TensorRole, TensorSpec};
pub use statement::{Arg, Expr, MAX_STATE_COUNT, Statement, Var};
pub use types::Type;
pub(crate) use types::{Axis, Extent, TypeSet};

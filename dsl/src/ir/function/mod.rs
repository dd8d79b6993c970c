//! The functions of the language. Each is one row of the table.

mod builder;
mod definition;
mod func;
mod row;
mod table;

pub(crate) use builder::{OperationBuilder, ScalarFunction, ValueId};
pub use definition::{Function, FunctionSet};
pub(crate) use definition::{Implementation, MAX_ARITY, RangeRule, ReturnType, Selector};
pub use func::Func;

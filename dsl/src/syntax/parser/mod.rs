//! A recursive-descent parser that also flattens expressions.

mod comments;
mod cursor;
mod definition;
mod expression;
mod program_builder;

pub use definition::{check_frozen_lines, locate_statement, parse};
pub(crate) use program_builder::MAX_STATEMENT_COUNT;

//! Parses source text into programs, and prints programs as source text.

mod error;
pub(crate) mod fragment;
mod lexer;
mod listing;
mod notes;
mod parser;
mod printer;
mod snippet;

pub use error::SyntaxError;
pub use listing::{format_code, format_with_comments};
pub(crate) use parser::MAX_STATEMENT_COUNT;
pub use parser::{check_frozen_lines, locate_statement, parse};
pub(crate) use printer::find_line_statements;
pub(crate) use snippet::format_snippet;
pub use snippet::format_statement;

//! Data sets: built into the binary, or read from users' files.
//!
//! `loader` detects a file's format and calls a reader in `array` or `table`. A reader returns
//! `RawExamples`, which `dataset` groups, splits and standardizes in the same way for every format.

mod array;
mod builtin;
mod categories;
mod dataset;
mod grouping;
mod image_directory;
mod input_file;
mod limits;
mod loader;
mod names;
mod raw_examples;
mod rows;
mod scaling;
mod source;
mod splitting;
mod table;
mod targets;
mod token_stream;
mod tokenizer;

pub(crate) use builtin::HELD_OUT_NAMES;
pub use builtin::list_builtin_names;
pub use dataset::{Batch, Dataset, TEXT_WINDOW_LENGTH};
pub use loader::DatasetCache;
pub use source::DataSource;
pub use splitting::Split;
pub use targets::{TargetKind, Targets};
pub use token_stream::{ArrayFile, TRAINED_TOKENIZER, TokenStream, Tokenizer};
pub(crate) use token_stream::{HELD_OUT_DIVISOR, is_token_file};

/// Increment it when the same file and options give different examples or splits than before.
pub const READER_VERSION: u32 = 2;

//! The description of where a data set comes from.

use super::builtin::list_builtin_names;
use super::input_file::{Format, InputFile};
use super::targets::TargetKind;
use super::token_stream::TRAINED_TOKENIZER;
use std::path::Path;

/// A built-in data set or a file, and the options that say how to read it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DataSource {
    /// The name of a built-in data set, or a path.
    pub data: String,
    /// The column, array or file that holds the targets. By default it is inferred.
    pub target: Option<String>,
    /// Whether the targets are classes or numbers. By default it is inferred.
    pub kind: Option<TargetKind>,
    /// The columns of a table that are not features.
    pub dropped_columns: Vec<String>,
    /// The column or NPZ array whose equal values mark examples that must stay in one split.
    pub group_column: Option<String>,
    /// For text, the maximum number of different tokens. By default each byte is a token.
    pub vocabulary_size: Option<usize>,
    /// With a tokenizer, the data is one stream of tokens.
    pub tokenizer: Option<String>,
}

impl DataSource {
    /// Creates a source with the default options.
    pub fn new(data: impl Into<String>) -> DataSource {
        DataSource {
            data: data.into(),
            ..DataSource::default()
        }
    }

    /// Whether `data` names a built-in data set.
    pub fn is_builtin(&self) -> bool {
        list_builtin_names().any(|name| name == self.data)
    }

    /// Makes `data`, and `target` and `tokenizer` if they are files, absolute. Relative paths start
    /// at `directory`. A pipe is not read.
    pub fn resolve_paths(&mut self, directory: &Path) {
        let make_absolute = |name: &mut String| {
            if let Ok(path) = directory.join(&*name).canonicalize() {
                *name = path.display().to_string();
            }
        };
        (self.tokenizer.iter_mut())
            .filter(|name| *name != TRAINED_TOKENIZER)
            .for_each(make_absolute);
        if self.is_builtin() || self.data.is_empty() {
            return;
        }
        make_absolute(&mut self.data);
        // In other formats the target is a column or an array, even if a file has that name.
        let path = Path::new(&self.data);
        if let Some(target) = &mut self.target
            && path.is_file()
            && let Ok(file) = InputFile::open(path)
            && matches!(file.format, Format::Npy | Format::Idx)
        {
            make_absolute(target);
        }
    }
}

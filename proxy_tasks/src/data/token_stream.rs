//! A file of tokens, which the PyTorch back end reads through a memory map.

use super::splitting::Split;
use crate::InputError;
use serde::{Deserialize, Serialize};
use std::ops::Range;
use std::path::{Path, PathBuf};

/// The value of `tokenizer` that trains a byte-pair encoding on the text itself.
pub const TRAINED_TOKENIZER: &str = "bpe";
/// The validation and the test split each have the tokens divided by this.
pub const HELD_OUT_DIVISOR: usize = 20;

/// Converts a text to tokens, or checks a file of tokens. Its further arguments are the task's
/// `tokenizer` and `vocabulary`.
pub type Tokenizer =
    dyn Fn(&Path, &str, Option<usize>) -> Result<TokenStream, InputError> + Send + Sync;

/// The location of an array in a file, in NumPy's terms.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ArrayFile {
    /// The file.
    pub path: PathBuf,
    /// The number of bytes before the array.
    pub offset: u64,
    /// The type of its elements, such as `<u2`.
    pub dtype: String,
    /// Its shape.
    pub shape: Vec<usize>,
}

/// One sequence of tokens. Its last two twentieths are the validation and the test split.
#[derive(Debug, Deserialize)]
pub struct TokenStream {
    /// The tokens.
    pub tokens: ArrayFile,
    /// A number above every token.
    pub vocabulary_size: usize,
    /// A hash of the tokens, in hexadecimal.
    pub digest: String,
}

impl TokenStream {
    /// Returns the number of tokens in all splits.
    pub fn count_tokens(&self) -> usize {
        self.tokens.shape[0]
    }

    /// Returns the indices of the tokens in `split`.
    pub fn get_split_range(&self, split: Split) -> Range<usize> {
        let token_count = self.count_tokens();
        let [validation_start, test_start] =
            [2, 1].map(|count| token_count - count * (token_count / HELD_OUT_DIVISOR));
        match split {
            Split::Train => 0..validation_start,
            Split::Validation => validation_start..test_start,
            Split::Test => test_start..token_count,
        }
    }
}

/// Whether `data` is named like a file of tokens.
pub fn is_token_file(data: &str) -> bool {
    (Path::new(data).extension()).is_some_and(|extension| {
        extension.eq_ignore_ascii_case("bin") || extension.eq_ignore_ascii_case("npy")
    })
}

//! Converts text to tokens: its bytes, and optionally its most frequent words.

use crate::{InputError, require};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;

/// Every token fits in a `u16`.
const MAX_VOCABULARY_SIZE: usize = 1 << 16;

pub(super) struct Tokens {
    pub ids: Vec<u16>,
    pub vocabulary_size: usize,
}

/// Splits `text` into words and single bytes. A word is a run of letters, with the space before it.
fn split_pieces(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    let is_letter = |byte: &u8| byte.is_ascii_alphabetic() || !byte.is_ascii();
    text.chunk_by(move |byte, next| (*byte == b' ' || is_letter(byte)) && is_letter(next))
}

/// Returns at most `max_count` words of several bytes, the most frequent first.
fn list_frequent_words(text: &[u8], max_count: usize) -> Vec<&[u8]> {
    let mut counts = FxHashMap::<&[u8], usize>::default();
    for word in split_pieces(text).filter(|piece| piece.len() > 1) {
        *counts.entry(word).or_default() += 1;
    }
    let mut entries: Vec<_> = counts.into_iter().collect();
    entries.sort_unstable_by_key(|&(word, count)| (Reverse(count), word));
    entries.truncate(max_count);
    entries.into_iter().map(|(word, _)| word).collect()
}

/// Gives each byte that occurs a token. With `max_vocabulary_size`, the most frequent words get the
/// remaining tokens, and the other words are encoded as bytes.
pub(super) fn tokenize(
    text: &[u8],
    max_vocabulary_size: Option<usize>,
) -> Result<Tokens, InputError> {
    let mut occurs = [false; 256];
    text.iter()
        .for_each(|&byte| occurs[usize::from(byte)] = true);
    let count_bytes_below = |byte: usize| occurs[..byte].iter().filter(|&&occurs| occurs).count();
    let byte_ids: [u16; 256] = std::array::from_fn(|byte| count_bytes_below(byte) as u16);
    let byte_count = count_bytes_below(occurs.len());
    let get_byte_id = |&byte: &u8| byte_ids[usize::from(byte)];
    let Some(max_size) = max_vocabulary_size else {
        return Ok(Tokens {
            ids: text.iter().map(get_byte_id).collect(),
            vocabulary_size: byte_count,
        });
    };
    require!(
        (byte_count..=MAX_VOCABULARY_SIZE).contains(&max_size),
        "vocabulary is {max_size}; use {byte_count}, the number of different bytes in the text, to \
         {MAX_VOCABULARY_SIZE}"
    );
    let word_ids: FxHashMap<&[u8], u16> = list_frequent_words(text, max_size - byte_count)
        .into_iter()
        .zip((byte_count..).map(|id| id as u16))
        .collect();
    let mut ids = Vec::new();
    for piece in split_pieces(text) {
        match word_ids.get(piece) {
            Some(&id) => ids.push(id),
            None => ids.extend(piece.iter().map(get_byte_id)),
        }
    }
    Ok(Tokens {
        ids,
        vocabulary_size: byte_count + word_ids.len(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &[u8] = b"ab ba ab, ab ba bb";

    #[test]
    fn frequent_words_get_tokens_and_others_are_bytes() {
        // The bytes are space, comma, `a` and `b`. Of the two most frequent words, ` ab` sorts first.
        let tokens = tokenize(TEXT, Some(5)).unwrap();
        assert_eq!(tokens.ids, [2, 3, 0, 3, 2, 4, 1, 4, 0, 3, 2, 0, 3, 3]);
        assert_eq!(tokens.vocabulary_size, 5);
    }

    #[test]
    fn vocabulary_has_no_more_words_than_the_text() {
        let tokens = tokenize(TEXT, Some(MAX_VOCABULARY_SIZE)).unwrap();
        assert_eq!(tokens.ids, [7, 5, 4, 1, 4, 5, 6]);
        assert_eq!(tokens.vocabulary_size, 8);
    }

    #[test]
    fn vocabulary_must_hold_every_byte() {
        let byte_ids = tokenize(TEXT, None).unwrap().ids;
        assert_eq!(tokenize(TEXT, Some(4)).unwrap().ids, byte_ids);
        for size in [3, MAX_VOCABULARY_SIZE + 1] {
            let error = tokenize(TEXT, Some(size)).err().unwrap();
            assert!(error.0.contains("use 4, the number of different bytes"));
        }
    }
}

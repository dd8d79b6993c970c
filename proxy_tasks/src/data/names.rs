//! Comparison of column names, and their division into words.

/// Whether two names are equal apart from letter case, spaces and punctuation.
pub(super) fn is_same_name(first: &str, second: &str) -> bool {
    let normalize = |name: &str| -> String {
        let characters = name.chars().filter(|character| character.is_alphanumeric());
        characters.flat_map(char::to_lowercase).collect()
    };
    let normalized = normalize(first);
    first == second || !normalized.is_empty() && normalized == normalize(second)
}

/// Returns the lowercase words of a name in snake case, camel case or prose, without its digits.
pub(super) fn split_words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lowercase = false;
    for character in name.chars() {
        if follows_lowercase && character.is_uppercase() {
            spaced.push(' ');
        }
        spaced.push(if character.is_alphabetic() {
            character
        } else {
            ' '
        });
        follows_lowercase = character.is_lowercase();
    }
    spaced.split_whitespace().map(str::to_lowercase).collect()
}

/// Whether `word` is in `vocabulary`, a list that is separated by spaces.
pub(super) fn is_listed(word: &str, vocabulary: &str) -> bool {
    vocabulary
        .split(' ')
        .any(|listed| listed.eq_ignore_ascii_case(word))
}

/// Writes `word` to `buffer` in ASCII lowercase. Returns an empty slice if it does not fit.
/// Matching the result is fast enough to do for every cell of a table.
#[inline]
pub(super) fn write_lowercase<'a>(word: &[u8], buffer: &'a mut [u8; 8]) -> &'a [u8] {
    for (output, byte) in buffer.iter_mut().zip(word) {
        *output = byte.to_ascii_lowercase();
    }
    buffer.get(..word.len()).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn split_words_handles_each_naming_style() {
        for name in ["patient_id", "PatientID", "patientId", " Patient ID.1"] {
            assert_eq!(split_words(name), ["patient", "id"], "{name}");
        }
        assert_eq!(split_words("COVID"), ["covid"]);
    }
}

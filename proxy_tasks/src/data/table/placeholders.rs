//! Texts that stand for a missing value in some columns, and are a category in others.

use crate::data::categories::{TextCounts, is_stringified_null};
use crate::data::names::{is_listed, write_lowercase};

const DASHES: [&str; 5] = ["-", "--", "–", "—", "."];
/// Next to one of these, `NA` is North America or Namibia.
const REGION_CODES: &str = "eu euw emea apac latam sa af as oc oce an jp kr us de fr gb za";

/// What a placeholder means in a column of text.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum PlaceholderMeaning {
    Missing,
    Category,
    Ambiguous,
}

/// Whether `text` is a missing value when it occurs among numbers.
pub(super) fn is_placeholder(text: &str) -> bool {
    match write_lowercase(text.as_bytes(), &mut [0; 8]) {
        b"na" | b"n/a" | b"nan" | b"null" | b"none" | b"nil" | b"missing" | b"?" | b"<na>"
        | b"\\n" => true,
        b"#n/a" | b"#div/0!" | b"#value!" | b"#ref!" | b"#num!" => true,
        b"nat" => text == "NaT",
        [b'a'..=b'z', ..] | [] => false,
        _ => DASHES.contains(&text),
    }
}

/// Decides what `text` means among `texts`. A typed column has nulls, so its strings are literal.
pub(super) fn classify_text(text: &str, texts: &TextCounts, is_typed: bool) -> PlaceholderMeaning {
    use PlaceholderMeaning::{Ambiguous, Category, Missing};
    if is_stringified_null(text) {
        return Missing;
    }
    if is_typed || !is_placeholder(text) {
        return Category;
    }
    let mut others = texts.entries.keys().filter(|other| !is_placeholder(other));
    let is_symbol = |other: &str| other.chars().all(|character| !character.is_alphanumeric());
    let is_code = |other: &str| {
        (2..=5).contains(&other.len())
            && other.bytes().all(|byte| byte.is_ascii_uppercase())
            && !is_listed(other, "yes no true false")
    };
    match text {
        _ if DASHES.contains(&text) && others.any(|other| is_symbol(other)) => Category,
        "NA" | "na" if others.clone().any(|other| is_listed(other, REGION_CODES)) => Category,
        "NA" if others.all(|other| is_code(other)) => Ambiguous,
        // Python's `None` differs in letter case from lowercase labels, as a category would not.
        "None" if others.all(|other| other.starts_with(char::is_lowercase)) => Ambiguous,
        _ if text == "Na" || is_listed(text, "none nil") => Category,
        _ => Missing,
    }
}

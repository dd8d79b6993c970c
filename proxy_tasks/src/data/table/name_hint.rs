//! What a column's name says about whether it is an identifier.

use crate::data::names::{is_listed, split_words};

const ID_WORDS: &str = "id ids uuid guid uid pid mrn identifier";
const ENTITY_WORDS: &str = "patient subject participant respondent person user customer client member \
    employee student speaker household account session invoice transaction";
/// These end the name of an identifier if an entity precedes them, or if the values seldom repeat.
const SERIAL_WORDS: &str = "number no nr num key";
/// These also end names of quantities, such as `heat_index`.
const INDEX_WORDS: &str = "index idx row";
/// A column of consecutive numbers that has one of these words in its name is a feature.
const TIME_WORDS: &str =
    "year years yr date day days month week hour minute second time timestamp t ts step epoch age";

/// How strongly a column's name suggests an identifier.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum NameHint {
    /// Such as `patient_id`.
    Id,
    /// Such as `patient` or `patient_number`.
    Entity,
    /// No name, or the name that pandas gives to an index.
    RowIndex,
    /// Such as `ticket_no`.
    Serial,
    /// Such as `sample_index`.
    Index,
    /// Such as `year`.
    Time,
    #[default]
    None,
}

impl NameHint {
    /// Classifies the column `name`.
    pub fn from_name(name: &str) -> NameHint {
        let words = split_words(name);
        let is_entity =
            |word: &str| is_listed(word.strip_suffix("id").unwrap_or(word), ENTITY_WORDS);
        match &words[..] {
            [] if name.is_empty() => NameHint::RowIndex,
            [word] if is_listed(word, "unnamed index idx") => NameHint::RowIndex,
            [word, ..] | [.., word] if is_listed(word, ID_WORDS) => NameHint::Id,
            _ if name.ends_with("ID") && name.len() <= 4 => NameHint::Id,
            [word] if is_entity(word) => NameHint::Entity,
            [.., entity, word]
                if is_entity(entity)
                    && [SERIAL_WORDS, INDEX_WORDS, "code name"]
                        .iter()
                        .any(|words| is_listed(word, words)) =>
            {
                NameHint::Entity
            }
            _ if words.iter().any(|word| is_listed(word, TIME_WORDS)) => NameHint::Time,
            [.., word] if is_listed(word, SERIAL_WORDS) => NameHint::Serial,
            [.., word] if is_listed(word, INDEX_WORDS) => NameHint::Index,
            _ if name.ends_with("ID") => NameHint::Index,
            _ => NameHint::None,
        }
    }

    /// Whether the name alone marks an identifier that several rows may share.
    pub fn is_conclusive(self) -> bool {
        matches!(self, NameHint::Id | NameHint::Entity)
    }
}

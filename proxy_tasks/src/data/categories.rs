//! Decides which spellings of a text are the same category.

use super::limits::MAX_CLASS_COUNT;
use super::names::is_listed;
use crate::error::format_option;
use crate::{InputError, require};
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use unicode_normalization::UnicodeNormalization;

/// The number of spellings that are counted in a target. A class may have several.
pub(super) const MAX_LABEL_SPELLING_COUNT: usize = 2 * MAX_CLASS_COUNT;
/// A spelling of a word is a typing error if another spelling is this many times as frequent.
const MIN_WORD_FREQUENCY_RATIO: usize = 5;
/// The same for a code such as `Aa`, in which letter case is more likely to have a meaning.
const MIN_CODE_FREQUENCY_RATIO: usize = 50;
/// In a column that holds only these answers, letter case has no meaning.
const CASELESS_ANSWERS: &str = "yes no y n true false t f m";

/// The occurrences of one text.
#[derive(Clone, Copy)]
pub(super) struct Occurrences {
    pub count: usize,
    /// The line or row of the first one.
    pub first_location: u64,
}

/// The distinct texts of a column, up to a limit.
#[derive(Default)]
pub(super) struct TextCounts {
    pub entries: FxHashMap<Box<str>, Occurrences>,
    /// Whether a text was left out because of the limit.
    pub is_truncated: bool,
}

impl TextCounts {
    /// Counts `text` `count` times, unless it is new and there are `limit` distinct texts already.
    #[inline]
    pub fn add(&mut self, text: &str, count: usize, location: u64, limit: usize) {
        if let Some(occurrences) = self.entries.get_mut(text) {
            occurrences.count += count;
        } else if self.entries.len() < limit {
            self.entries.insert(
                text.into(),
                Occurrences {
                    count,
                    first_location: location,
                },
            );
        } else {
            self.is_truncated = true;
        }
    }
}

/// A category, or one spelling of it.
#[derive(Clone)]
pub(super) struct Category {
    pub name: String,
    pub occurrences: Occurrences,
    /// The texts in the file that stand for it.
    texts: Vec<Box<str>>,
}

/// The categories of a column.
pub(super) struct Categories {
    pub list: Vec<Category>,
    index_by_text: FxHashMap<Box<str>, usize>,
    /// Two frequent spellings of a word that differ in letter case and were merged.
    pub merged_spellings: Option<[Category; 2]>,
}

impl Categories {
    /// Merges the texts for which `is_missing` is false into categories, in order of appearance.
    ///
    /// Spellings that differ in letter case are merged, unless two of them are frequent and are
    /// codes. If `is_typed` is set, frequent spellings of words are not merged either.
    pub fn new(
        counts: &TextCounts,
        is_typed: bool,
        is_missing: impl Fn(&str) -> bool,
    ) -> Categories {
        let entries = counts.entries.iter().filter(|(text, _)| !is_missing(text));
        let texts = entries.map(|(text, &occurrences)| Category {
            name: normalize_text(text),
            occurrences,
            texts: vec![text.clone()],
        });
        let spellings = group_by_key(texts.collect(), str::to_owned)
            .into_iter()
            .map(merge_spellings);
        let words = group_by_key(spellings.collect(), str::to_lowercase);

        let is_caseless = words.len() > 1
            && words
                .iter()
                .all(|word| is_listed(&word[0].name, CASELESS_ANSWERS));
        let mut is_case_sensitive = false;
        let mut merged_spellings = None;
        for word in words.iter().filter(|word| word.len() > 1 && !is_caseless) {
            let [first, second] = [&word[0], &word[1]];
            let is_code = is_code(&first.name) || is_code(&second.name);
            let ratio = if is_code {
                MIN_CODE_FREQUENCY_RATIO
            } else {
                MIN_WORD_FREQUENCY_RATIO
            };
            // A single occurrence is a typing error in a small table too.
            let ratio = if second.occurrences.count == 1 {
                2
            } else {
                ratio
            };
            if ratio * second.occurrences.count > first.occurrences.count {
                is_case_sensitive |= is_code || is_typed;
                merged_spellings.get_or_insert_with(|| [first.clone(), second.clone()]);
            }
        }
        let mut list: Vec<Category> = if is_case_sensitive {
            merged_spellings = None;
            words.into_iter().flatten().collect()
        } else {
            words.into_iter().map(merge_spellings).collect()
        };
        list.sort_by_key(|category| category.occurrences.first_location);
        Categories {
            index_by_text: index_texts(&list),
            list,
            merged_spellings,
        }
    }

    /// Keeps the `max_count` most frequent categories, in order of decreasing frequency.
    pub fn keep_most_frequent(&mut self, max_count: usize) {
        self.list
            .sort_by_key(|category| Reverse(category.occurrences.count));
        self.list.truncate(max_count);
        self.index_by_text = index_texts(&self.list);
    }

    /// Returns the index of the category that `text` stands for.
    pub fn get_index(&self, text: &str) -> Option<usize> {
        self.index_by_text.get(text).copied()
    }

    /// Returns the index of each category of `other`, if both have the same ones with the same texts.
    pub fn match_categories(&self, other: &Categories) -> Option<Vec<usize>> {
        let find_index = |category: &Category| {
            let index = self.get_index(&category.texts[0])?;
            let is_equal = category.texts.len() == self.list[index].texts.len()
                && category
                    .texts
                    .iter()
                    .all(|text| self.get_index(text) == Some(index));
            is_equal.then_some(index)
        };
        let indices: Vec<usize> = other.list.iter().map(find_index).collect::<Option<_>>()?;
        (indices.len() == self.list.len()).then_some(indices)
    }

    /// Returns the number of occurrences of all categories.
    pub fn count_occurrences(&self) -> usize {
        self.list
            .iter()
            .map(|category| category.occurrences.count)
            .sum()
    }

    /// Checks that the categories of the target `name` can be classes. Returns a note if one of
    /// them has a single example.
    pub fn check_classes(&self, name: &str) -> Result<Option<String>, InputError> {
        let target_option = format_option("target");
        require!(
            10 * self.list.len() <= 9 * self.count_occurrences(),
            "the target {name:?} has a different text in almost every row; choose another with {target_option}"
        );
        require!(
            self.list.len() <= MAX_CLASS_COUNT,
            "the target {name:?} has more than the limit of {MAX_CLASS_COUNT} classes; merge some, or choose another with {target_option}"
        );
        let singleton = self.list.iter().find(|class| class.occurrences.count == 1);
        Ok(singleton.map(|class| {
            format!(
                "the class {:?} has only one example, so check its spelling",
                class.name
            )
        }))
    }
}

/// Whether `text` is what NumPy or pandas write when they convert a missing value to a string.
pub(super) fn is_stringified_null(text: &str) -> bool {
    matches!(text, "" | "nan" | "<NA>" | "NaT")
}

/// Removes differences in Unicode encoding and spacing, and trailing periods.
fn normalize_text(text: &str) -> String {
    let normalized: String = if text.is_ascii() {
        text.into()
    } else {
        text.nfkc().collect()
    };
    let spaced = normalized.split_whitespace().collect::<Vec<_>>().join(" ");
    match spaced.trim_end_matches('.') {
        "" => spaced,
        trimmed => trimmed.into(),
    }
}

/// Whether `text` has at most two letters, or a capital letter after a lowercase one.
fn is_code(text: &str) -> bool {
    let mut pairs = text.chars().zip(text.chars().skip(1));
    let letter_count = text
        .chars()
        .filter(|character| character.is_alphabetic())
        .count();
    letter_count <= 2 && !is_listed(text, "no ok")
        || pairs.any(|(first, second)| first.is_lowercase() && second.is_uppercase())
}

/// Groups the categories by the key of their name. Each group starts with its most frequent one.
fn group_by_key(mut categories: Vec<Category>, get_key: fn(&str) -> String) -> Vec<Vec<Category>> {
    categories.sort_by_key(|category| {
        (
            Reverse(category.occurrences.count),
            category.occurrences.first_location,
        )
    });
    let mut groups: FxHashMap<String, Vec<Category>> = FxHashMap::default();
    for category in categories {
        groups
            .entry(get_key(&category.name))
            .or_default()
            .push(category);
    }
    groups.into_values().collect()
}

fn merge_spellings(spellings: Vec<Category>) -> Category {
    let merge = |mut merged: Category, other: Category| {
        let first_location = merged.occurrences.first_location;
        merged.occurrences.first_location = first_location.min(other.occurrences.first_location);
        merged.occurrences.count += other.occurrences.count;
        merged.texts.extend(other.texts);
        merged
    };
    spellings
        .into_iter()
        .reduce(merge)
        .expect("a group is not empty")
}

fn index_texts(categories: &[Category]) -> FxHashMap<Box<str>, usize> {
    let indexed = categories.iter().enumerate();
    indexed
        .flat_map(|(index, category)| category.texts.iter().map(move |text| (text.clone(), index)))
        .collect()
}

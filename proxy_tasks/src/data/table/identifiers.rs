//! Detects columns that identify a row or an entity. As features they would leak the target.

use super::name_hint::NameHint;
use super::profile::{ColumnProfile, MIN_ENTITY_COUNT, NumberStatistics};

const YEARS: std::ops::RangeInclusive<f64> = 1700.0..=2100.0;
/// Whatever its name, a column is an identifier if it has this many distinct texts, with at most
/// `MAX_MEAN_ROW_COUNT` rows each on average.
const MIN_UNNAMED_ENTITY_COUNT: usize = 20;
const MAX_MEAN_ROW_COUNT: usize = 5;

/// Whether a column is an identifier.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Detection {
    /// Its name says so.
    Named,
    /// Its values seldom repeat, or count the rows.
    Inferred,
    /// Its name says so, but it has as few values as a category.
    Ambiguous,
    None,
}

impl NameHint {
    fn detect_by_name(self, distinct_count: usize) -> Detection {
        match distinct_count {
            _ if !self.is_conclusive() => Detection::None,
            // Two groups cannot fill three splits, and such a column is a flag.
            ..3 => Detection::None,
            3..MIN_ENTITY_COUNT => Detection::Ambiguous,
            _ => Detection::Named,
        }
    }
}

fn seldom_repeats(distinct_count: usize, row_count: usize) -> bool {
    distinct_count >= MIN_UNNAMED_ENTITY_COUNT && row_count <= MAX_MEAN_ROW_COUNT * distinct_count
}

/// Examines a column that has `distinct_count` texts in `row_count` rows.
pub(super) fn detect_text_identifier(
    hint: NameHint,
    profile: &ColumnProfile,
    distinct_count: usize,
    row_count: usize,
) -> Detection {
    match hint.detect_by_name(distinct_count) {
        // A few words under `customer` or `subject` are kinds of customers or topics.
        Detection::Ambiguous if hint == NameHint::Entity && !has_digits(profile) => Detection::None,
        Detection::None
            if profile.texts.is_truncated
                || distinct_count > 1 && 2 * distinct_count > row_count
                || seldom_repeats(distinct_count, row_count) =>
        {
            Detection::Inferred
        }
        detection => detection,
    }
}

fn has_digits(profile: &ColumnProfile) -> bool {
    profile
        .texts
        .entries
        .keys()
        .any(|text| text.contains(|character: char| character.is_ascii_digit()))
}

/// Examines a column of numbers. `is_sorted_by_class` is set if each class's rows are adjacent.
pub(super) fn detect_numeric_identifier(
    hint: NameHint,
    profile: &ColumnProfile,
    statistics: &NumberStatistics,
    is_sorted_by_class: bool,
) -> Detection {
    if statistics.has_fraction || profile.date_count > 0 || hint == NameHint::Time {
        return Detection::None;
    }
    let NumberStatistics { range, steps, .. } = statistics;
    let count = profile.number_count as f64;
    let sampled_distinct_count = profile.sampled_keys.len();
    let named = hint.detect_by_name(sampled_distinct_count);
    if named != Detection::None {
        return named;
    }
    let is_unique = sampled_distinct_count == profile.sampled_count;
    let is_permutation = is_unique
        && range.get_width() + 1.0 == count
        && statistics.sum == (range.min + range.max) * count / 2.0;
    let is_dense_increasing = steps.min > 0.0 && range.get_width() < 2.0 * count;
    let is_row_position = is_sorted_by_class && steps.min == steps.max;
    let is_entity_counter = steps.min == 0.0
        && steps.max == 1.0
        && (0.0..=1.0).contains(&range.min)
        && seldom_repeats(range.get_width() as usize + 1, profile.number_count);
    let is_identifier = match hint {
        NameHint::RowIndex | NameHint::Serial
            if seldom_repeats(sampled_distinct_count, profile.sampled_count) =>
        {
            true
        }
        NameHint::RowIndex | NameHint::Serial | NameHint::Index if is_unique => true,
        _ if YEARS.contains(&range.min) && YEARS.contains(&range.max) => false,
        _ => is_permutation || is_dense_increasing || is_row_position || is_entity_counter,
    };
    if is_identifier {
        Detection::Inferred
    } else {
        Detection::None
    }
}

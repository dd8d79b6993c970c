//! Statistics of a column, which the first pass over the rows collects.

use super::batch::ColumnCells;
use super::cell::CellKind;
use super::name_hint::NameHint;
use super::notation::{Notation, Readings};
use super::schema::{CellSample, ColumnType};
use crate::data::categories::TextCounts;
use crate::data::grouping::GroupKey;
use crate::data::scaling::ValueRange;
use kernels::nn::run_vectorized;
use rustc_hash::FxHashSet;

/// The number of distinct values that are counted in a column that is not the target.
pub(super) const MAX_COUNTED_VALUES: usize = 2000;
/// The number of one-hot features of a column. Its rarer categories are encoded as all zeros.
pub(super) const MAX_CATEGORY_COUNT: usize = 64;

/// A column with fewer distinct values may be a category whatever its name.
pub(super) const MIN_ENTITY_COUNT: usize = 10;

/// Statistics of the numbers in a column, in one notation.
#[derive(Clone, Default)]
pub(super) struct NumberStatistics {
    pub range: ValueRange,
    pub has_fraction: bool,
    /// It is complete only if there is no fraction, like `steps`: only whole numbers are identifiers.
    pub sum: f64,
    /// The range of the differences between consecutive numbers. It is no longer updated once they
    /// vary and one is negative.
    pub steps: ValueRange,
    previous: Option<f64>,
}

impl NumberStatistics {
    /// Adds `values`, apart from NaN. They are in `range`.
    #[inline(always)]
    fn add_values(&mut self, values: &[f64], range: ValueRange) {
        self.range.merge(range);
        let has_fraction = |value: &f64| !value.is_nan() & (value.fract() != 0.0);
        self.has_fraction = self.has_fraction
            || values
                .iter()
                .fold(false, |any, value| any | has_fraction(value));
        if self.has_fraction {
            return;
        }
        if self.steps.min < 0.0 && self.steps.get_width() > 0.0 {
            let add_number = |sum, value: &f64| sum + if value.is_nan() { 0.0 } else { *value };
            self.sum = values.iter().fold(self.sum, add_number);
            return;
        }
        let mut sum = self.sum;
        let mut steps = self.steps;
        let mut previous = self.previous.unwrap_or(f64::NAN);
        for &value in values.iter().filter(|value| !value.is_nan()) {
            sum += value;
            steps.include(value - previous);
            previous = value;
        }
        (self.sum, self.steps, self.previous) = (sum, steps, Some(previous));
    }
}

/// The cells that show which notation a column uses, or fail to.
#[derive(Default)]
pub(super) struct NotationEvidence {
    /// The first cell that is valid only in the primary notation.
    pub primary: Option<CellSample>,
    /// The first cell that is valid only in the alternative notation.
    pub alternative: Option<CellSample>,
    /// The first cell that has a different value in each. It is not needed, and may be absent, if
    /// there is a `primary` cell.
    pub ambiguous: Option<CellSample>,
    /// Whether ambiguous numbers occur with both separators. Like the next field, it is complete
    /// only if no cell shows the notation.
    pub has_both_separators: bool,
    /// The largest magnitude of a cell that has the same value in both notations.
    pub max_unambiguous_magnitude: f64,
}

impl NotationEvidence {
    #[inline(always)]
    fn add_cells(&mut self, cells: &ColumnCells) {
        record_first(&mut self.primary, cells, |readings| {
            readings.alternative.is_nan() & !readings.primary.is_nan()
        });
        record_first(&mut self.alternative, cells, |readings| {
            readings.primary.is_nan() & !readings.alternative.is_nan()
        });
        if self.primary.is_some() {
            return;
        }
        record_first(&mut self.ambiguous, cells, Readings::is_ambiguous);
        if self.alternative.is_some() {
            return;
        }
        let unambiguous = cells
            .readings
            .iter()
            .filter(|cell| cell.primary == cell.alternative);
        self.max_unambiguous_magnitude = unambiguous
            .map(|readings| readings.primary.abs())
            .fold(self.max_unambiguous_magnitude, f64::max);
        if let Some(first) = &self.ambiguous {
            let has_comma = first.text.contains(',');
            self.has_both_separators |= (0..cells.readings.len()).any(|row| {
                cells.readings[row].is_ambiguous()
                    && cells.get_bytes(row).contains(&b',') != has_comma
            });
        }
    }
}

/// Sets `sample`, unless it is set, to the first of `cells` whose readings match.
#[inline(always)]
fn record_first(
    sample: &mut Option<CellSample>,
    cells: &ColumnCells,
    is_match: impl Fn(&Readings) -> bool,
) {
    // A fold is vectorized, and a search is not.
    let readings = cells.readings;
    if sample.is_none()
        && readings
            .iter()
            .fold(false, |any, cell| any | is_match(cell))
    {
        *sample = CellSample::find(cells, |row| is_match(&readings[row]));
    }
}

/// What the first pass found in a column.
#[derive(Default)]
pub(super) struct ColumnProfile {
    pub name_hint: NameHint,
    /// The number of empty cells and placeholders.
    pub missing_count: usize,
    /// The number of numbers and dates.
    pub number_count: usize,
    pub date_count: usize,
    pub text_count: usize,
    /// The texts of the cells. It omits most numbers if there are many distinct ones.
    pub texts: TextCounts,
    /// Whether `texts` includes the batches with numbers, which matter only next to other text.
    pub counts_numbers: bool,
    /// Whether text followed numbers that were not counted, so that the pass must be repeated.
    pub has_uncounted_numbers: bool,
    pub first_text: Option<CellSample>,
    pub first_number: Option<CellSample>,
    pub first_date: Option<CellSample>,
    pub evidence: NotationEvidence,
    /// The distinct values among the first `sampled_count` whole numbers.
    pub sampled_keys: FxHashSet<GroupKey>,
    pub sampled_count: usize,
    statistics: NumberStatistics,
    /// It is created at the first ambiguous cell, and until then would equal `statistics`. It is not
    /// needed, and not updated, once a cell shows the primary notation.
    alternative_statistics: Option<Box<NumberStatistics>>,
    max_text_count: usize,
    max_numeric_text_count: usize,
}

impl ColumnProfile {
    /// Creates a profile that counts up to `max_text_count` distinct texts. If `name_hint`
    /// suggests an identifier, it samples more whole numbers.
    pub fn new(
        column_type: ColumnType,
        max_text_count: usize,
        name_hint: NameHint,
    ) -> ColumnProfile {
        // Many distinct numbers are not categories, unless they are declared as text or are labels.
        let counts_all_numbers =
            column_type != ColumnType::Untyped || max_text_count > MAX_COUNTED_VALUES;
        ColumnProfile {
            max_text_count,
            max_numeric_text_count: if counts_all_numbers {
                max_text_count
            } else {
                MAX_CATEGORY_COUNT
            },
            name_hint,
            counts_numbers: matches!(column_type, ColumnType::Text | ColumnType::Category),
            ..ColumnProfile::default()
        }
    }

    /// Adds the next `cells` of the column. `scratch` is working memory.
    pub fn add_cells(&mut self, cells: &ColumnCells, scratch: &mut Vec<f64>) {
        for (kind, sample) in [
            (CellKind::Text, &mut self.first_text),
            (CellKind::Number, &mut self.first_number),
            (CellKind::Date, &mut self.first_date),
        ] {
            if sample.is_none() && cells.contains(kind) {
                *sample = CellSample::find(cells, |row| cells.tags[row].kind == kind);
            }
        }
        if !self.counts_numbers && cells.contains(CellKind::Text) {
            self.counts_numbers = true;
            self.has_uncounted_numbers = self.number_count > 0;
        }
        let has_numbers = cells.contains(CellKind::Number) || cells.contains(CellKind::Date);
        if has_numbers && self.counts_numbers {
            (0..cells.tags.len()).for_each(|row| self.count_text(cells, row, 1));
        } else if !has_numbers
            && (cells.contains(CellKind::Text) || cells.contains(CellKind::Placeholder))
        {
            for (row, count) in cells.count_entries() {
                self.count_text(cells, row, count);
            }
        }
        if has_numbers {
            self.sample_whole_numbers(cells);
        }
        run_vectorized(
            #[inline(always)]
            || {
                let date_count = cells.count_cells(CellKind::Date);
                self.date_count += date_count;
                self.number_count += cells.count_cells(CellKind::Number) + date_count;
                self.missing_count +=
                    cells.count_cells(CellKind::Missing) + cells.count_cells(CellKind::Placeholder);
                if has_numbers {
                    self.add_numbers(cells, scratch);
                }
            },
        );
    }

    /// Counts the text of the cell in `row`, `count` times.
    fn count_text(&mut self, cells: &ColumnCells, row: usize, count: usize) {
        let may_be_category =
            self.text_count > 0 || self.texts.entries.len() <= self.max_numeric_text_count;
        let limit = match cells.tags[row].kind {
            CellKind::Placeholder => usize::MAX,
            CellKind::Text => {
                self.text_count += count;
                self.max_text_count
            }
            _ if self.counts_numbers && may_be_category => self.max_text_count,
            _ => return,
        };
        let text = cells.get_cell(row).text;
        if !text.is_empty() {
            self.texts.add(text, count, cells.locations[row], limit);
        }
    }

    /// Samples the numbers that precede the column's first fraction.
    fn sample_whole_numbers(&mut self, cells: &ColumnCells) {
        if self.statistics.has_fraction {
            return;
        }
        let mut previous_key = None;
        for (row, readings) in cells.readings.iter().enumerate() {
            let value = readings.get_any();
            if value.is_nan() {
                continue;
            }
            if self.is_sample_complete() || value.fract() != 0.0 {
                return;
            }
            self.sampled_count += 1;
            let key = cells.get_group_key(row);
            if std::mem::replace(&mut previous_key, key) != key {
                self.sampled_keys.extend(key);
            }
        }
    }

    #[inline(always)]
    fn add_numbers(&mut self, cells: &ColumnCells, values: &mut Vec<f64>) {
        values.resize(cells.readings.len(), 0.0);
        let mut differing_bits = 0;
        for (value, readings) in values.iter_mut().zip(cells.readings) {
            *value = readings.get_any();
            differing_bits |= readings.primary.to_bits() ^ readings.alternative.to_bits();
        }
        let range = ValueRange::from_values(values);
        let evidence = &mut self.evidence;
        if differing_bits == 0 {
            let magnitude = range.max.max(-range.min);
            evidence.max_unambiguous_magnitude = evidence.max_unambiguous_magnitude.max(magnitude);
        } else {
            evidence.add_cells(cells);
        }
        if evidence.ambiguous.is_none() || evidence.primary.is_some() {
            return self.statistics.add_values(values, range);
        }
        let alternative_statistics = self
            .alternative_statistics
            .get_or_insert_with(|| Box::new(self.statistics.clone()));
        self.statistics.add_values(values, range);
        for (value, readings) in values.iter_mut().zip(cells.readings) {
            *value = readings.alternative;
        }
        alternative_statistics.add_values(values, ValueRange::from_values(values));
    }

    #[inline(always)]
    fn is_sample_complete(&self) -> bool {
        if !matches!(self.name_hint, NameHint::None | NameHint::Time) {
            // If each entity's rows are adjacent, the first rows show few of the entities.
            self.sampled_count >= MAX_COUNTED_VALUES && self.sampled_keys.len() >= MIN_ENTITY_COUNT
        } else {
            self.sampled_count >= MAX_CATEGORY_COUNT
        }
    }

    /// Returns the statistics of the numbers as they are read in `notation`.
    pub fn get_statistics(&self, notation: Notation) -> &NumberStatistics {
        match (notation, &self.alternative_statistics) {
            (Notation::Alternative, Some(statistics)) => statistics,
            _ => &self.statistics,
        }
    }
}

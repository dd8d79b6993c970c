//! Decides which columns of a table hold numbers or dates, and in which notation.

use super::columns::ColumnUse;
use super::notation::Notation;
use super::profile::{ColumnProfile, NotationEvidence};
use super::schema::{CellSample, ColumnType, Schema};
use crate::error::format_option_value;
use crate::{InputError, require};

/// A column of strings with more distinct numbers than this holds numbers that were not converted.
const MAX_NUMERIC_STRING_CATEGORY_COUNT: usize = 20;

/// The result of the first pass over a table.
pub(super) struct TableProfile<'a> {
    pub schema: &'a Schema,
    pub uses: &'a [ColumnUse],
    pub columns: Vec<ColumnProfile>,
    /// The number of runs of adjacent rows with the same target. It is exact up to
    /// `MAX_CATEGORY_COUNT`.
    pub target_run_count: usize,
}

/// The notation that a table's unambiguous cells show, for numbers and for dates.
pub(super) struct Notations {
    numbers: Option<Notation>,
    dates: Option<Notation>,
}

impl TableProfile<'_> {
    /// Returns the name of the column.
    pub fn get_name(&self, column: usize) -> &str {
        &self.schema.columns[column].name
    }

    /// Whether the file declares the column's type.
    pub fn is_typed(&self, column: usize) -> bool {
        self.schema.columns[column].column_type != ColumnType::Untyped
    }

    /// Checks the numeric columns, and returns the notations that their cells show.
    pub fn find_notations(&self) -> Result<Notations, InputError> {
        let mut numeric_columns = Vec::new();
        for column in 0..self.columns.len() {
            if matches!(self.uses[column], ColumnUse::Feature | ColumnUse::Target)
                && self.check_numeric(column)?
            {
                numeric_columns.push(column);
            }
        }
        Ok(Notations {
            numbers: self.find_notation(&numeric_columns, false)?,
            dates: self.find_notation(&numeric_columns, true)?,
        })
    }

    /// Whether the column holds numbers or dates, and not categories.
    pub fn is_numeric(&self, column: usize) -> bool {
        let profile = &self.columns[column];
        profile.text_count == 0 && self.may_be_numeric(column)
    }

    /// Whether the column's declared type allows its cells to be read as numbers or dates.
    fn may_be_numeric(&self, column: usize) -> bool {
        let profile = &self.columns[column];
        let texts = &profile.texts.entries;
        match self.schema.columns[column].column_type {
            ColumnType::Category => false,
            // Strings of digits are codes, such as postal codes.
            ColumnType::Text => {
                profile.date_count > 0
                    || profile.number_count > 0
                        && texts.len() > MAX_NUMERIC_STRING_CATEGORY_COUNT
                        && !texts
                            .keys()
                            .all(|text| text.bytes().all(|byte| byte.is_ascii_digit()))
            }
            _ => true,
        }
    }

    /// Returns whether the column is numeric. A few other cells among many numbers are an error.
    fn check_numeric(&self, column: usize) -> Result<bool, InputError> {
        let profile = &self.columns[column];
        let name = self.get_name(column);
        let is_feature = self.uses[column] == ColumnUse::Feature;
        let refuse = |sample: &CellSample, expected: &str| {
            let option = if is_feature {
                format!(", or pass {}", format_option_value("drop", name))
            } else {
                String::new()
            };
            Err(InputError(format!(
                "{} is not {expected}, unlike other cells of the column; correct it or leave the cell empty{option}",
                self.schema.format_cell(sample, column)
            )))
        };
        let is_mostly_dates = 2 * profile.date_count > profile.number_count;
        let expected = if is_mostly_dates {
            "a date"
        } else {
            "a number"
        };
        let has_fraction = profile.get_statistics(Notation::Primary).has_fraction;
        let distinct_count = profile.texts.entries.len();
        let is_mostly_numbers =
            profile.number_count > 4 * profile.text_count && (has_fraction || distinct_count > 12);
        // These would be dropped as free text.
        let has_distinct_fractions = has_fraction
            && 4 * profile.number_count > profile.text_count
            && (profile.texts.is_truncated
                || 2 * distinct_count > profile.number_count + profile.text_count);
        let has_many_numbers = is_mostly_numbers || has_distinct_fractions;
        let is_identifier = is_feature && profile.name_hint.is_conclusive();
        match (
            &profile.first_text,
            &profile.first_number,
            &profile.first_date,
        ) {
            _ if !self.may_be_numeric(column) => Ok(false),
            (Some(text), _, _) if has_many_numbers && !is_identifier => refuse(text, expected),
            (None, Some(number), Some(date)) => {
                refuse(if is_mostly_dates { number } else { date }, expected)
            }
            (text, _, _) => Ok(text.is_none()),
        }
    }

    /// Returns the notation of the dates or the numbers in `columns`, if some cell shows it.
    fn find_notation(
        &self,
        columns: &[usize],
        is_date: bool,
    ) -> Result<Option<Notation>, InputError> {
        let find_cell = |get_sample: fn(&NotationEvidence) -> &Option<CellSample>| {
            let mut columns = columns
                .iter()
                .filter(|&&column| (self.columns[column].date_count > 0) == is_date);
            columns.find_map(|&column| {
                let sample = get_sample(&self.columns[column].evidence).as_ref()?;
                Some(self.schema.format_cell(sample, column))
            })
        };
        match (
            find_cell(|evidence| &evidence.primary),
            find_cell(|evidence| &evidence.alternative),
        ) {
            (Some(first), Some(second)) if is_date => Err(InputError(format!(
                "{first} has the month first but {second} the day; write dates as YYYY-MM-DD"
            ))),
            (Some(first), Some(second)) => Err(InputError(format!(
                "{first} has a decimal point but {second} a decimal comma; use one throughout"
            ))),
            (Some(_), None) => Ok(Some(Notation::Primary)),
            (None, Some(_)) => Ok(Some(Notation::Alternative)),
            (None, None) => Ok(None),
        }
    }

    /// Returns the notation of a numeric column, or refuses its first ambiguous cell.
    pub fn choose_notation(
        &self,
        column: usize,
        notations: &Notations,
    ) -> Result<Notation, InputError> {
        let evidence = &self.columns[column].evidence;
        let is_date = self.columns[column].date_count > 0;
        let shown = if is_date {
            notations.dates
        } else {
            notations.numbers
        };
        let (None, Some(sample)) = (shown, &evidence.ambiguous) else {
            return Ok(shown.unwrap_or_default());
        };
        let cell = self.schema.format_cell(sample, column);
        let drop_option = format_option_value("drop", self.get_name(column));
        require!(
            !is_date,
            "{cell} may have the month or the day first; write dates as YYYY-MM-DD, or pass {drop_option}"
        );
        // If all nonzero cells are ambiguous alike, the readings differ only in scale. A plain
        // number of four digits shows that the column does not separate thousands.
        let magnitude = evidence.max_unambiguous_magnitude;
        let has_comma = sample.text.contains(',');
        let is_decimal = (magnitude == 0.0 || magnitude >= 1000.0)
            && !evidence.has_both_separators
            && (!has_comma || self.schema.delimiter == Some(b';'));
        require!(
            is_decimal,
            "{cell} may have a decimal {} or a thousands separator; save the file with decimal points and no thousands separators, or pass {drop_option}",
            if has_comma { "comma" } else { "point" }
        );
        Ok(if has_comma {
            Notation::Alternative
        } else {
            Notation::Primary
        })
    }
}

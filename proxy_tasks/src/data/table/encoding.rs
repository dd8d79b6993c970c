//! Decides from a column's profile how its cells become numbers.

use super::columns::ColumnUse;
use super::identifiers::{Detection, detect_numeric_identifier, detect_text_identifier};
use super::notation::Notation;
use super::numbers::has_unit_suffix;
use super::placeholders::{PlaceholderMeaning, classify_text};
use super::profile::MAX_CATEGORY_COUNT;
use super::schema::CellSample;
use super::table_profile::{Notations, TableProfile};
use crate::data::categories::Categories;
use crate::error::format_option_value;
use crate::{InputError, require};

/// A value of an unnamed identifier that occurs more often than this is a category or a default.
const MAX_INFERRED_GROUP_SIZE: usize = 20;

/// How the cells of a column are used.
pub(super) enum Encoding {
    /// They are not used. A note gives the reason, if there is one.
    Ignored(Option<&'static str>),
    /// They are not features, but equal ones keep up to `max_group_size` rows in one split.
    Identifier { max_group_size: usize },
    /// One feature: the number minus `offset`.
    Number { notation: Notation, offset: f64 },
    /// One feature: 1 if the cell holds the column's only number, and 0 if it is missing.
    Presence,
    /// One feature for each category.
    OneHot(Categories),
    /// A target that is a number.
    NumericTarget(Notation),
    /// A target that is the name of a class.
    Label(Categories),
}

impl Encoding {
    /// Returns the number of features.
    pub fn get_width(&self) -> usize {
        match self {
            Encoding::Number { .. } | Encoding::Presence => 1,
            Encoding::OneHot(categories) => categories.list.len(),
            _ => 0,
        }
    }

    /// Returns, for each feature of `other`, the index of the equal feature of this encoding.
    /// Returns `None` if they differ in more than the order of their features.
    pub fn match_features(&self, other: &Encoding) -> Option<Vec<usize>> {
        use Encoding::{Identifier, Ignored, Label, Number, NumericTarget, OneHot, Presence};
        let is_equal = match (self, other) {
            (OneHot(own), OneHot(other)) => return own.match_categories(other),
            (Label(own), Label(other)) => own.match_categories(other)?.is_sorted(),
            (Ignored(_), Ignored(_)) | (Presence, Presence) => true,
            (
                Identifier {
                    max_group_size: own,
                },
                Identifier {
                    max_group_size: other,
                },
            ) => own == other,
            (NumericTarget(own), NumericTarget(other)) => own == other,
            (
                Number { notation, offset },
                Number {
                    notation: other_notation,
                    offset: other_offset,
                },
            ) => (notation, offset) == (other_notation, other_offset),
            _ => false,
        };
        is_equal.then(|| (0..self.get_width()).collect())
    }
}

impl TableProfile<'_> {
    /// Returns the encoding of each column.
    pub fn choose_encodings(&self) -> Result<Vec<Encoding>, InputError> {
        let notations = self.find_notations()?;
        let is_sorted_by_class = self.is_sorted_by_class();
        let has_group = self.uses.contains(&ColumnUse::Group);
        let encode = |column| match self.uses[column] {
            ColumnUse::Dropped => Ok(Encoding::Ignored(None)),
            ColumnUse::Group | ColumnUse::Index => Ok(Encoding::Identifier {
                max_group_size: usize::MAX,
            }),
            ColumnUse::Target if self.is_numeric(column) => Ok(Encoding::NumericTarget(
                self.choose_notation(column, &notations)?,
            )),
            ColumnUse::Target => self.encode_labels(column),
            ColumnUse::Feature if self.is_numeric(column) => {
                self.encode_numbers(column, &notations, is_sorted_by_class, has_group)
            }
            ColumnUse::Feature => self.encode_text(column, has_group),
        };
        (0..self.columns.len()).map(encode).collect()
    }

    fn is_sorted_by_class(&self) -> bool {
        let mut targets = self
            .columns
            .iter()
            .zip(self.uses)
            .filter(|(_, column_use)| **column_use == ColumnUse::Target);
        targets.next().is_some_and(|(target, _)| {
            self.target_run_count <= MAX_CATEGORY_COUNT
                && 5 * self.target_run_count <= target.number_count + target.text_count
        })
    }

    /// Returns the encoding of an identifier, if `detection` found one.
    fn encode_identifier(
        &self,
        column: usize,
        detection: Detection,
        has_group: bool,
    ) -> Result<Option<Encoding>, InputError> {
        let name = self.get_name(column);
        Ok(match detection {
            Detection::Named => Some(Encoding::Identifier {
                max_group_size: usize::MAX,
            }),
            Detection::Inferred => Some(Encoding::Identifier {
                max_group_size: MAX_INFERRED_GROUP_SIZE,
            }),
            Detection::Ambiguous if !has_group => {
                return Err(InputError(format!(
                    "the column {name:?} is named like an identifier but has few distinct values; pass {} to keep the rows of each in one split, \
                     pass {} to ignore it, or rename it to use it as a feature",
                    format_option_value("group", name),
                    format_option_value("drop", name)
                )));
            }
            _ => None,
        })
    }

    fn encode_numbers(
        &self,
        column: usize,
        notations: &Notations,
        is_sorted_by_class: bool,
        has_group: bool,
    ) -> Result<Encoding, InputError> {
        let profile = &self.columns[column];
        let name = self.get_name(column);
        if profile.number_count == 0 {
            return Ok(Encoding::Ignored((!name.is_empty()).then_some("empty")));
        }
        let notation = self.choose_notation(column, notations)?;
        let statistics = profile.get_statistics(notation);
        if statistics.range.get_width() == 0.0 && profile.sampled_keys.len() <= 1 {
            return Ok(if profile.missing_count > 0 {
                Encoding::Presence
            } else {
                Encoding::Ignored(Some("constant"))
            });
        }
        if self.schema.columns[column].element_index.is_none() {
            let detection = detect_numeric_identifier(
                profile.name_hint,
                profile,
                statistics,
                is_sorted_by_class,
            );
            if let Some(encoding) = self.encode_identifier(column, detection, has_group)? {
                // Increasing values never repeat, so their keys need not be stored.
                let is_increasing = statistics.steps.min > 0.0;
                return Ok(if is_increasing {
                    Encoding::Ignored(Some("an ID"))
                } else {
                    encoding
                });
            }
        }
        Ok(Encoding::Number {
            notation,
            offset: statistics.range.choose_offset(),
        })
    }

    /// Decides what `text` means in a column that is not numeric.
    pub fn classify_text(&self, column: usize, text: &str) -> PlaceholderMeaning {
        classify_text(text, &self.columns[column].texts, self.is_typed(column))
    }

    fn create_categories(&self, column: usize) -> Categories {
        let is_missing =
            |text: &str| self.classify_text(column, text) == PlaceholderMeaning::Missing;
        Categories::new(
            &self.columns[column].texts,
            self.is_typed(column),
            is_missing,
        )
    }

    fn encode_text(&self, column: usize, has_group: bool) -> Result<Encoding, InputError> {
        let profile = &self.columns[column];
        let name = self.get_name(column);
        let mut categories = self.create_categories(column);
        let distinct_count = categories.list.len();
        let row_count = categories.count_occurrences();
        let detection =
            detect_text_identifier(profile.name_hint, profile, distinct_count, row_count);
        if detection == Detection::Inferred
            && let Some(sample) = profile
                .first_text
                .as_ref()
                .filter(|sample| has_unit_suffix(&sample.text))
        {
            let unit_count = categories
                .list
                .iter()
                .filter(|category| has_unit_suffix(&category.name))
                .count();
            require!(
                10 * unit_count < 9 * distinct_count,
                "{} is a number with a unit, as most of the column is; remove the units, or pass {}",
                self.schema.format_cell(sample, column),
                format_option_value("drop", name)
            );
        }
        if let Some(encoding) = self.encode_identifier(column, detection, has_group)? {
            return Ok(encoding);
        }
        let total_count = profile.missing_count + profile.number_count + profile.text_count;
        categories.keep_most_frequent(MAX_CATEGORY_COUNT);
        Ok(match distinct_count {
            0 => Encoding::Ignored(Some("empty")),
            1 if row_count == total_count => Encoding::Ignored(Some("constant")),
            _ => Encoding::OneHot(categories),
        })
    }

    fn encode_labels(&self, column: usize) -> Result<Encoding, InputError> {
        let classes = self.create_categories(column);
        let format_cell = |text: &str, location| {
            self.schema.format_cell(
                &CellSample {
                    location,
                    text: text.into(),
                },
                column,
            )
        };
        for class in &classes.list {
            require!(
                self.classify_text(column, &class.name) != PlaceholderMeaning::Ambiguous,
                "{} may be a class or a missing target; rename the class, or leave such cells empty",
                format_cell(&class.name, class.occurrences.first_location)
            );
        }
        if let Some([first, second]) = &classes.merged_spellings {
            return Err(InputError(format!(
                "{} differs from the class {:?} only in letter case, and both are frequent; spell them alike, or rename one if they are two classes",
                format_cell(&second.name, second.occurrences.first_location),
                first.name
            )));
        }
        Ok(Encoding::Label(classes))
    }
}

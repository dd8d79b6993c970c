//! Writes the inputs, targets and identifiers of a table's examples.

use super::batch::{Batch, ColumnCells};
use super::cell::{Cell, CellKind};
use super::columns::ColumnUse;
use super::encoding::Encoding;
use super::notation::{Notation, Readings};
use super::output_rows::OutputRows;
use super::schema::Schema;
use crate::data::grouping::{GroupKey, GroupKeys};
use crate::data::raw_examples::RawExamples;
use crate::{InputError, require};
use kernels::nn::run_vectorized;

/// A number that is too large for float32.
#[derive(Clone, Copy)]
struct Overflow {
    location: u64,
    column: usize,
    number: f64,
}

/// Encodes batches of examples, in any order.
pub(super) struct RowEncoder<'a> {
    uses: &'a [ColumnUse],
    encodings: Vec<Encoding>,
    inputs: OutputRows<f32>,
    targets: OutputRows<f64>,
    /// The index and the keys of each identifier column.
    identifiers: Vec<(usize, OutputRows<Option<GroupKey>>)>,
    first_overflow: Option<Overflow>,
    /// Working memory for the numbers of one column.
    numbers: Vec<f64>,
}

impl<'a> RowEncoder<'a> {
    /// Creates an encoder with one of `uses` and one of `encodings` for each column.
    pub fn new(uses: &'a [ColumnUse], encodings: Vec<Encoding>) -> Result<Self, InputError> {
        let width: usize = encodings.iter().map(Encoding::get_width).sum();
        require!(
            width > 0,
            "no column is usable as a feature: apart from the target, all are dropped, empty, constant or IDs"
        );
        let targets = uses
            .iter()
            .filter(|&&column_use| column_use == ColumnUse::Target);
        let identifiers = (0..encodings.len())
            .filter(|&column| matches!(encodings[column], Encoding::Identifier { .. }))
            .map(|column| (column, OutputRows::new(1)))
            .collect();
        Ok(RowEncoder {
            uses,
            encodings,
            inputs: OutputRows::new(width),
            targets: OutputRows::new(targets.count()),
            identifiers,
            first_overflow: None,
            numbers: Vec::new(),
        })
    }

    /// Allocates memory for at least `row_count` examples.
    pub fn reserve_rows(&mut self, row_count: usize) -> Result<(), InputError> {
        self.inputs.reserve_rows(row_count)?;
        self.targets.reserve_rows(row_count)?;
        let mut identifiers = self.identifiers.iter_mut();
        identifiers.try_for_each(|(_, keys)| keys.reserve_rows(row_count))
    }

    /// Returns, for each feature of `encodings`, the index of the equal feature of this encoder.
    /// Returns `None` if `encodings` differ from its own in more than the order of categories.
    pub fn match_features(&self, encodings: &[Encoding]) -> Option<Vec<usize>> {
        let mut indices = Vec::new();
        for (own, other) in self.encodings.iter().zip(encodings) {
            let start = indices.len();
            indices.extend(own.match_features(other)?.iter().map(|index| start + index));
        }
        Some(indices)
    }

    /// Returns the `row_count` examples. Feature `i` is this encoder's feature `feature_order[i]`.
    pub fn into_examples(
        mut self,
        schema: &Schema,
        row_count: usize,
        feature_order: &[usize],
    ) -> Result<RawExamples, InputError> {
        if let Some(overflow) = self.first_overflow {
            return Err(InputError(format!(
                "{}: {:e} is too large for float32; correct it, or leave the cell empty",
                schema.format_position(overflow.location, overflow.column),
                overflow.number
            )));
        }
        self.inputs.permute_columns(feature_order);
        let mut group_keys = Vec::new();
        for (column, keys) in self.identifiers {
            if let Encoding::Identifier { max_group_size } = self.encodings[column] {
                group_keys.push(GroupKeys {
                    name: schema.columns[column].name.clone(),
                    is_explicit: self.uses[column] == ColumnUse::Group,
                    max_group_size,
                    keys: keys.into_values(),
                });
            }
        }
        let inputs = self.inputs.into_array(row_count)?;
        let targets = self.targets.into_array(row_count)?;
        // Each feature of a table has its own mean, so the offsets need not be recorded.
        Ok(RawExamples {
            is_nan_missing: true,
            group_keys,
            ..RawExamples::new(inputs, targets)
        })
    }

    /// Encodes the rows of `batch` as the examples from the index `first_row` on.
    pub fn encode_batch(&mut self, batch: &Batch, first_row: usize) {
        let rows = first_row..first_row + batch.locations.len();
        if rows.is_empty() {
            return;
        }
        self.inputs.select_rows(rows.clone());
        self.targets.select_rows(rows.clone());
        let mut identifiers = self.identifiers.iter_mut();
        for (column, encoding) in self.encodings.iter().enumerate() {
            let cells = batch.get_column(column);
            let mut overflow = None;
            match encoding {
                &Encoding::Number { notation, offset } => {
                    overflow = read_numbers(&cells, notation, &mut self.numbers);
                    self.inputs
                        .write_column(self.numbers.iter().map(|number| (number - offset) as f32));
                }
                &Encoding::NumericTarget(notation) => {
                    overflow = read_numbers(&cells, notation, &mut self.numbers);
                    self.targets.write_column(self.numbers.iter().copied());
                }
                Encoding::Presence => {
                    let to_flag = |readings: &Readings| f32::from(!readings.is_none());
                    self.inputs.write_column(cells.readings.iter().map(to_flag));
                }
                Encoding::OneHot(categories) => {
                    let rows = self.inputs.take_columns(categories.list.len());
                    let indices = cells.map_cells(|cell| categories.get_index(cell.text));
                    for (row, index) in rows.zip(indices) {
                        if let Some(index) = index {
                            row[index] = 1.0;
                        }
                    }
                }
                Encoding::Label(classes) => {
                    let indices = cells.map_cells(|cell| classes.get_index(cell.text));
                    let to_target =
                        |index: Option<usize>| index.map_or(f64::NAN, |index| index as f64);
                    self.targets.write_column(indices.map(to_target));
                }
                Encoding::Identifier { .. } => {
                    let (_, output) = identifiers.next().expect("each identifier has keys");
                    output.select_rows(rows.clone());
                    // Any value of a `group` column is a group, such as the region `NA`.
                    let is_explicit = self.uses[column] == ColumnUse::Group;
                    let is_present =
                        |cell: &Cell| is_explicit || cell.kind != CellKind::Placeholder;
                    let keys =
                        cells.map_cells(|cell| Some(cell).filter(is_present)?.to_group_key());
                    output.write_column(keys);
                }
                Encoding::Ignored(_) => {}
            }
            if let Some((location, number)) = overflow
                && self
                    .first_overflow
                    .is_none_or(|first| location < first.location)
            {
                self.first_overflow = Some(Overflow {
                    location,
                    column,
                    number,
                });
            }
        }
    }
}

/// Replaces `numbers` by those of `cells` in `notation`. Returns the location and the value of the
/// first one that is too large for float32.
fn read_numbers(
    cells: &ColumnCells,
    notation: Notation,
    numbers: &mut Vec<f64>,
) -> Option<(u64, f64)> {
    let is_overflow = |number: f64| (number as f32).is_infinite();
    numbers.resize(cells.readings.len(), 0.0);
    let has_overflow = run_vectorized(
        #[inline(always)]
        || {
            let mut has_overflow = false;
            for (
                number,
                &Readings {
                    primary,
                    alternative,
                },
            ) in numbers.iter_mut().zip(cells.readings)
            {
                *number = if notation == Notation::Primary {
                    primary
                } else {
                    alternative
                };
                has_overflow |= is_overflow(*number);
            }
            has_overflow
        },
    );
    let row = has_overflow.then(|| numbers.iter().copied().position(is_overflow))??;
    Some((cells.locations[row], numbers[row]))
}

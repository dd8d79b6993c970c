//! The interface between a table's file format and the rules that turn tables into examples.

use super::batch::{Batch, ColumnCells};
use crate::InputError;
use serde::Deserialize;
use std::ops::ControlFlow;

/// A function of some consecutive rows, which it may remove from the batch.
pub(in crate::data) type BatchVisitor<'a> = dyn FnMut(&mut Batch) -> ControlFlow<()> + 'a;

/// A table whose rows can be read several times.
pub(in crate::data) trait Table {
    /// Returns the description of the columns.
    fn get_schema(&self) -> &Schema;

    /// Calls `visit` with batches of all rows, in order, until it breaks. Each call has the same batches.
    fn visit_batches(&mut self, visit: &mut BatchVisitor) -> Result<(), InputError>;
}

/// The type that a file declares for a column.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::data) enum ColumnType {
    /// None is declared, as in CSV, so the text of the cells decides.
    #[default]
    Untyped,
    Number,
    /// Dates or times, in seconds.
    Date,
    Text,
    /// Text that is never parsed as numbers or dates.
    Category,
    /// Lists that are not vectors of numbers with one length. The cells are missing.
    Unsupported,
}

/// The role that a file declares for a column.
#[derive(Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::data) enum ColumnRole {
    #[default]
    Data,
    /// The `y` of a pair `(x, y)`.
    Target,
    /// A level of a pandas index, which is not a feature.
    Index,
}

/// The description of a column.
#[derive(Clone, Default, Deserialize)]
pub(in crate::data) struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub column_type: ColumnType,
    pub role: ColumnRole,
    /// A column of vectors becomes one column for each element, all with the same name.
    pub element_index: Option<usize>,
}

/// The description of a table.
#[derive(Clone, Default)]
pub(in crate::data) struct Schema {
    pub columns: Vec<Column>,
    /// The delimiter, if the table is a text file. Locations are then lines, and otherwise rows.
    pub delimiter: Option<u8>,
    /// What was done to find the table in the file.
    pub notes: Vec<String>,
}

/// A cell that a message may quote.
#[derive(Clone)]
pub(super) struct CellSample {
    pub location: u64,
    pub text: String,
}

impl CellSample {
    /// Returns the first of `cells` for whose row `is_match` is true.
    pub fn find(cells: &ColumnCells, is_match: impl Fn(usize) -> bool) -> Option<CellSample> {
        let row = (0..cells.locations.len()).find(|&row| is_match(row))?;
        Some(CellSample {
            location: cells.locations[row],
            text: cells.get_cell(row).text.into(),
        })
    }
}

impl Schema {
    /// Formats the location of a row.
    pub(super) fn format_location(&self, location: u64) -> String {
        let unit = if self.delimiter.is_some() {
            "line"
        } else {
            "row"
        };
        format!("{unit} {location}")
    }

    /// Formats the position of the cell at `location` in `column`.
    pub(super) fn format_position(&self, location: u64, column: usize) -> String {
        format!(
            "{}, column {:?}",
            self.format_location(location),
            self.columns[column].name
        )
    }

    /// Formats the position and the text of a cell in `column`.
    pub(super) fn format_cell(&self, sample: &CellSample, column: usize) -> String {
        format!(
            "{}: {:?}",
            self.format_position(sample.location, column),
            sample.text
        )
    }
}

//! Reads a data frame as the Python package saves it.
//!
//! The file is a ZIP archive. `columns.json` describes the columns, and `values.npy` is a matrix of
//! float64 with one row for each row of the frame. NaN is a missing value. In a column that has
//! `texts`, a value is an index into them.

use super::batch_builder::{BatchBuilder, RawCell, choose_row_count};
use super::schema::{BatchVisitor, Column, ColumnType, Schema, Table};
use crate::data::array::npy::open_array;
use crate::data::input_file::create_read_error;
use crate::{InputError, files};
use serde::Deserialize;
use std::io::{BufReader, Read, Seek};
use zip::ZipArchive;

const COLUMNS_MEMBER: &str = "columns.json";
const VALUES_MEMBER: &str = "values.npy";

#[derive(Deserialize)]
struct FrameColumn {
    #[serde(flatten)]
    column: Column,
    texts: Option<Vec<String>>,
}

/// A saved data frame.
pub(in crate::data) struct FrameTable<R> {
    archive: ZipArchive<R>,
    columns: Vec<FrameColumn>,
    schema: Schema,
}

/// Whether `archive` holds a data frame.
pub(in crate::data) fn is_frame_archive(archive: &ZipArchive<impl Read + Seek>) -> bool {
    [COLUMNS_MEMBER, VALUES_MEMBER]
        .iter()
        .all(|name| archive.index_for_name(name).is_some())
}

impl<R: Read + Seek> FrameTable<R> {
    /// Reads the description of the columns in `archive`.
    pub fn open(mut archive: ZipArchive<R>) -> Result<Self, InputError> {
        let member = archive.by_name(COLUMNS_MEMBER).map_err(create_read_error)?;
        let columns: Vec<FrameColumn> =
            serde_json::from_reader(BufReader::new(member)).map_err(create_read_error)?;
        let schema = Schema {
            columns: columns.iter().map(|entry| entry.column.clone()).collect(),
            ..Schema::default()
        };
        Ok(FrameTable {
            archive,
            columns,
            schema,
        })
    }
}

impl FrameColumn {
    /// Returns the cell for `value`, and appends its text to `source`.
    fn decode_cell(&self, value: f64, source: &mut Vec<u8>) -> Result<RawCell, InputError> {
        match &self.texts {
            Some(texts) if !value.is_nan() => match texts.get(value as usize) {
                Some(text) => Ok(RawCell::store_text(text.as_bytes(), source)),
                None => Err(create_read_error(format!(
                    "the column {:?} has no text {value}",
                    self.column.name
                ))),
            },
            _ if self.column.column_type == ColumnType::Date => Ok(RawCell::Date(value)),
            _ => Ok(RawCell::Number(value)),
        }
    }
}

impl<R: Read + Seek> Table for FrameTable<R> {
    fn get_schema(&self) -> &Schema {
        &self.schema
    }

    fn visit_batches(&mut self, visit: &mut BatchVisitor) -> Result<(), InputError> {
        let mut array = open_array(BufReader::new(
            self.archive
                .by_name(VALUES_MEMBER)
                .map_err(create_read_error)?,
        ))?;
        let row_count = match array.shape[..] {
            [row_count, width] if width == self.columns.len() && !array.is_fortran => row_count,
            _ => {
                return Err(create_read_error(format!(
                    "{VALUES_MEMBER} does not match {COLUMNS_MEMBER}"
                )));
            }
        };
        let width = self.columns.len();
        let max_row_count = choose_row_count(width);
        let mut builder = BatchBuilder::new(files::decode_cell);
        let mut values = Vec::new();
        let mut cells = Vec::new();
        let mut source = Vec::new();
        for start in (0..row_count).step_by(max_row_count) {
            let end = row_count.min(start + max_row_count);
            values.clear();
            cells.clear();
            source.clear();
            array.append_numbers((end - start) * width, &mut values, |value| value)?;
            for (column, &value) in self.columns.iter().cycle().zip(&values) {
                cells.push(column.decode_cell(value, &mut source)?);
            }
            builder.start_batch(start as u64..end as u64, width, &source)?;
            for column in 0..width {
                builder.push_column(cells.chunks_exact(width).map(|row| row[column]));
            }
            if visit(builder.finish_batch()).is_break() {
                return Ok(());
            }
        }
        array.check_end()
    }
}

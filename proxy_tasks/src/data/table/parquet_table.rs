//! Reads the rows of a Parquet file.

use super::batch_builder::{BatchBuilder, RawCell, choose_row_count};
use super::parquet_column::{ColumnBatch, Conversion};
use super::schema::{BatchVisitor, Column, ColumnRole, ColumnType, Schema, Table};
use crate::data::input_file::create_read_error;
use crate::data::limits::check_column_count;
use crate::{InputError, files};
use parquet::file::metadata::FileMetaData;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::schema::types::ColumnDescriptor;
use serde_json::Value as Json;
use std::fs::File;
use std::ops::ControlFlow;
use std::panic::{AssertUnwindSafe, catch_unwind};

/// The number of rows that are decoded at a time while the length of their lists is unknown.
const LIST_BATCH_ROW_COUNT: usize = 16;

/// A leaf column of the file, which gives `width` columns of the table.
struct Leaf {
    index: usize,
    column_type: ColumnType,
    width: usize,
}

/// A table in a Parquet file.
pub(in crate::data) struct ParquetTable {
    reader: SerializedFileReader<File>,
    leaves: Vec<Leaf>,
    schema: Schema,
}

impl ParquetTable {
    /// Reads the schema of `file`, and the lengths of its lists.
    pub fn open(file: File) -> Result<ParquetTable, InputError> {
        let reader = SerializedFileReader::new(file).map_err(create_read_error)?;
        let mut table = ParquetTable {
            reader,
            leaves: Vec::new(),
            schema: Schema::default(),
        };
        let metadata = table.reader.metadata().file_metadata();
        let pandas = read_pandas_metadata(metadata);
        let index_names = pandas["index_columns"]
            .as_array()
            .cloned()
            .unwrap_or_default();
        for (index, descriptor) in metadata.schema_descr_ptr().columns().iter().enumerate() {
            let name = get_column_name(descriptor);
            let mut leaf = Leaf {
                index,
                column_type: Conversion::from_descriptor(descriptor).get_column_type(),
                width: 1,
            };
            let is_list = descriptor.max_rep_level() > 0;
            if is_list {
                match table.measure_lists(&leaf)? {
                    Some(length) => leaf.width = length,
                    None => leaf.column_type = ColumnType::Unsupported,
                }
            }
            let role = if index_names.iter().any(|index_name| *index_name == name) {
                ColumnRole::Index
            } else {
                ColumnRole::Data
            };
            check_column_count(table.schema.columns.len() + leaf.width)?;
            table
                .schema
                .columns
                .extend((0..leaf.width).map(|element| Column {
                    name: name.clone(),
                    column_type: leaf.column_type,
                    role,
                    element_index: is_list.then_some(element),
                }));
            table.leaves.push(leaf);
        }
        Ok(table)
    }

    /// Returns the length of the nonempty lists in `leaf`, if they hold numbers and all have one.
    fn measure_lists(&self, leaf: &Leaf) -> Result<Option<usize>, InputError> {
        if leaf.column_type == ColumnType::Text {
            return Ok(None);
        }
        let mut length = None;
        let mut is_ragged = false;
        self.visit_leaves(
            std::slice::from_ref(leaf),
            LIST_BATCH_ROW_COUNT,
            |batches, _| {
                let lengths = (0..batches[0].count_rows()).map(|row| batches[0].get_row(row).len());
                for row_length in lengths.filter(|&row_length| row_length > 0) {
                    is_ragged |= *length.get_or_insert(row_length) != row_length;
                }
                Ok(ControlFlow::Continue(()))
            },
        )?;
        Ok(if is_ragged { None } else { length })
    }

    /// Calls `visit` with a batch of the same rows for each of `leaves`, and with their texts, until
    /// it breaks or all rows are read.
    fn visit_leaves(
        &self,
        leaves: &[Leaf],
        max_row_count: usize,
        mut visit: impl FnMut(&[ColumnBatch], &[u8]) -> Result<ControlFlow<()>, InputError>,
    ) -> Result<(), InputError> {
        let descriptors = self
            .reader
            .metadata()
            .file_metadata()
            .schema_descr()
            .columns();
        for group_index in 0..self.reader.num_row_groups() {
            let row_group = self
                .reader
                .get_row_group(group_index)
                .map_err(create_read_error)?;
            let readers = leaves
                .iter()
                .map(|leaf| row_group.get_column_reader(leaf.index));
            let mut readers: Vec<_> = readers
                .collect::<Result<_, _>>()
                .map_err(create_read_error)?;
            loop {
                let mut batches = Vec::new();
                let mut source = Vec::new();
                for (leaf, reader) in leaves.iter().zip(&mut readers) {
                    // The decoder panics on some corrupt pages. The reader is not used after that.
                    let read = || {
                        ColumnBatch::read(
                            reader,
                            &descriptors[leaf.index],
                            max_row_count,
                            &mut source,
                        )
                    };
                    let result = catch_unwind(AssertUnwindSafe(read));
                    batches.push(result.map_err(|_| create_read_error("a page is corrupt"))??);
                }
                let row_count = batches.first().map_or(0, ColumnBatch::count_rows);
                if batches.iter().any(|batch| batch.count_rows() != row_count) {
                    return Err(create_read_error(
                        "its columns have different numbers of rows",
                    ));
                }
                if row_count == 0 {
                    break;
                }
                if visit(&batches, &source)?.is_break() {
                    return Ok(());
                }
            }
        }
        Ok(())
    }
}

impl Table for ParquetTable {
    fn get_schema(&self) -> &Schema {
        &self.schema
    }

    fn visit_batches(&mut self, visit: &mut BatchVisitor) -> Result<(), InputError> {
        let max_row_count = choose_row_count(self.schema.columns.len());
        let mut builder = BatchBuilder::new(files::decode_cell);
        let mut location = 0;
        self.visit_leaves(&self.leaves, max_row_count, |batches, source| {
            let row_count = batches[0].count_rows();
            builder.start_batch(
                (location..).take(row_count),
                self.schema.columns.len(),
                source,
            )?;
            location += row_count as u64;
            for (leaf, batch) in self.leaves.iter().zip(batches) {
                if leaf.column_type == ColumnType::Unsupported {
                    builder.push_column(std::iter::repeat(RawCell::MISSING));
                    continue;
                }
                if let Some(cells) = batch.get_scalars() {
                    match leaf.column_type {
                        ColumnType::Text => {
                            builder.push_text_column(cells.iter().map(RawCell::get_span))
                        }
                        _ => builder.push_column(cells.iter().copied()),
                    }
                    continue;
                }
                for element in 0..leaf.width {
                    let get_cell = |row| batch.get_row(row).get(element).copied();
                    builder.push_column(
                        (0..row_count).map(|row| get_cell(row).unwrap_or(RawCell::MISSING)),
                    );
                }
            }
            Ok(visit(builder.finish_batch()))
        })
    }
}

/// Returns what pandas recorded about the frame, or null.
fn read_pandas_metadata(metadata: &FileMetaData) -> Json {
    let mut entries = metadata.key_value_metadata().into_iter().flatten();
    let text = entries
        .find(|entry| entry.key == "pandas")
        .and_then(|entry| entry.value.as_ref());
    text.and_then(|text| serde_json::from_str(text).ok())
        .unwrap_or_default()
}

/// Returns the path of a struct's field, or the name of the top-level column that contains a list.
fn get_column_name(descriptor: &ColumnDescriptor) -> String {
    if descriptor.max_rep_level() > 0 {
        descriptor.path().parts()[0].clone()
    } else {
        descriptor.path().string()
    }
}

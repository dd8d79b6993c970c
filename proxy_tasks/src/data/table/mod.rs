//! Readers for tables: CSV, Parquet, and data frames from Python.
//!
//! Each format implements `schema::Table`, and yields batches of rows. `reader` profiles their
//! columns, and `speculation` encodes them in the same pass if it can, so that only one batch and
//! the encoded arrays are ever in memory.

mod batch;
mod batch_builder;
mod cell;
mod columns;
mod csv_layout;
mod csv_records;
mod csv_sample;
mod csv_table;
mod dates;
mod decimals;
mod encoding;
mod frame_table;
mod identifiers;
mod name_hint;
mod notation;
mod numbers;
mod output_rows;
mod parquet_column;
mod parquet_table;
mod placeholders;
mod profile;
mod reader;
mod row_encoder;
mod row_filter;
mod schema;
mod speculation;
mod summary_rows;
mod table_profile;

pub(super) use csv_sample::is_prose;
pub(super) use csv_table::CsvTable;
pub(super) use frame_table::{FrameTable, is_frame_archive};
pub(super) use parquet_table::ParquetTable;
pub(super) use reader::read_table;

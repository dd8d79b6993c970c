//! Reads the rows of a CSV or TSV file.

use super::batch::Span;
use super::batch_builder::{BatchBuilder, MAX_SOURCE_BYTES};
use super::csv_layout::CsvLayout;
use super::csv_records::{Records, decode_field, get_visible_initial};
use super::csv_sample::{append_bytes, create_text_reader};
use super::schema::{BatchVisitor, Column, Schema, Table};
use crate::data::input_file::InputFile;
use crate::{InputError, require};
use std::ops::ControlFlow;

/// The end-of-file character of MS-DOS.
const END_OF_FILE: &str = "\u{1a}";
/// The amount of text in a batch, whose parsed cells should fit in the L2 cache.
const CHUNK_BYTES: usize = 32 << 10;
/// A chunk grows until it holds this many records, or up to `MAX_CHUNK_BYTES` if it holds any.
const MIN_CHUNK_RECORD_COUNT: usize = 48;
const MAX_CHUNK_BYTES: usize = 1 << 20;
/// Rows may omit the cells of unnamed last columns, so a chunk can have far more cells than bytes.
const MAX_BATCH_CELL_COUNT: usize = 1 << 20;

/// A table in a text file.
pub(in crate::data) struct CsvTable {
    file: InputFile,
    layout: CsvLayout,
    schema: Schema,
}

impl CsvTable {
    /// Finds the table in `file`. A row that contains the name `target` is its header.
    pub fn open(file: InputFile, target: Option<&str>) -> Result<CsvTable, InputError> {
        let layout = CsvLayout::detect(&file, target)?;
        let mut notes = Vec::new();
        if layout.title_record_count > 0 {
            notes.push(format!(
                "skipped {} line(s) above the table",
                layout.title_record_count
            ));
        }
        if !layout.has_header {
            notes.push("there is no header, so columns are numbered from 1".into());
        }
        let create_column = |name: &String| Column {
            name: name.clone(),
            ..Column::default()
        };
        let schema = Schema {
            columns: layout.names.iter().map(create_column).collect(),
            delimiter: Some(layout.delimiter),
            notes,
        };
        Ok(CsvTable {
            file,
            layout,
            schema,
        })
    }

    /// Whether a record is blank, a comment or a repetition of the header.
    #[inline]
    fn is_skipped(&self, text: &[u8], fields: &[Span]) -> bool {
        let CsvLayout {
            names, has_header, ..
        } = &self.layout;
        let is_data = |(field, name): (&Span, &String)| {
            let initial = get_visible_initial(field.slice(text));
            initial.is_some() && initial != name.bytes().next()
        };
        if fields.len() > 1 && fields.iter().zip(names).any(is_data) {
            return false;
        }
        let cells = fields.iter().map(|field| decode_field(field.slice(text)));
        let is_name = |cell: &str, name: &str| cell.trim().trim_start_matches('\u{feff}') == name;
        cells
            .clone()
            .all(|cell| matches!(cell.trim(), "" | END_OF_FILE))
            || fields.len() == 1 && cells.clone().all(|cell| cell.trim().starts_with('#'))
            || *has_header
                && fields.len() == names.len()
                && cells.zip(names).all(|(cell, name)| is_name(&cell, name))
    }

    /// Checks that the record at `line` has a cell for each name, and no other nonempty ones.
    fn check_length(&self, text: &[u8], fields: &[Span], line: u64) -> Result<(), InputError> {
        let names = &self.layout.names;
        let mut extra_fields = fields.iter().skip(names.len());
        require!(
            names.iter().skip(fields.len()).all(String::is_empty)
                && extra_fields.all(|field| decode_field(field.slice(text)).trim().is_empty()),
            "line {line} has {} cell(s) but the header has {}; correct or remove that row, and put quotes around cells that contain the delimiter",
            fields.len(),
            names.len()
        );
        Ok(())
    }

    /// Calls `visit` with consecutive chunks of the text, their records and their first line.
    fn visit_chunks(
        &self,
        mut visit: impl FnMut(&[u8], &Records, u64) -> Result<ControlFlow<()>, InputError>,
    ) -> Result<(), InputError> {
        let mut reader = create_text_reader(&self.file)?;
        let mut text = Vec::new();
        let mut records = Records::default();
        let mut chunk_bytes = CHUNK_BYTES;
        let mut first_line = 1;
        loop {
            let missing_count = chunk_bytes - text.len();
            let is_final = append_bytes(&mut reader, &mut text, missing_count)?;
            records.split(&text, self.layout.delimiter, is_final, usize::MAX);
            if visit(&text, &records, first_line)?.is_break() || is_final {
                return Ok(());
            }
            text.drain(..records.byte_count);
            first_line += records.line_feed_count as u64;
            require!(
                text.len() < MAX_SOURCE_BYTES,
                "the row at line {first_line} is longer than 4 GB; check its quotes"
            );
            if records.list.is_empty()
                || records.list.len() < MIN_CHUNK_RECORD_COUNT && chunk_bytes < MAX_CHUNK_BYTES
            {
                chunk_bytes = chunk_bytes.saturating_mul(2).min(MAX_SOURCE_BYTES);
            }
        }
    }
}

impl Table for CsvTable {
    fn get_schema(&self) -> &Schema {
        &self.schema
    }

    fn visit_batches(&mut self, visit: &mut BatchVisitor) -> Result<(), InputError> {
        let column_count = self.layout.names.len();
        let mut skipped_count =
            self.layout.title_record_count + usize::from(self.layout.has_header);
        let mut line = skipped_count as u64;
        let mut builder = BatchBuilder::new(decode_field);
        let mut rows: Vec<(u64, Span)> = Vec::new();
        self.visit_chunks(|text, records, first_line| {
            rows.clear();
            for record in records.list.iter().skip(skipped_count) {
                // Only line feeds are counted, and each record needs its own location.
                line = (first_line + u64::from(record.line_feed_count)).max(line + 1);
                let fields = record.fields.slice(&records.fields);
                if !self.is_skipped(text, fields) {
                    if fields.len() != column_count {
                        self.check_length(text, fields, line)?;
                    }
                    rows.push((line, record.fields));
                }
            }
            skipped_count = skipped_count.saturating_sub(records.list.len());
            let all_fields = records.fields.as_slice();
            for rows in rows.chunks(MAX_BATCH_CELL_COUNT.div_ceil(column_count)) {
                builder.start_batch(rows.iter().map(|&(line, _)| line), column_count, text)?;
                for column in 0..column_count {
                    builder.push_text_column(rows.iter().map(move |(_, fields)| {
                        let index = (fields.start as usize).wrapping_add(column);
                        let is_present = index < fields.end as usize;
                        if is_present {
                            all_fields[index]
                        } else {
                            Span::default()
                        }
                    }));
                }
                if visit(builder.finish_batch()).is_break() {
                    return Ok(ControlFlow::Break(()));
                }
            }
            Ok(ControlFlow::Continue(()))
        })
    }
}

//! The first records of a text file, and the delimiter that fits them best.

use super::batch::Span;
use super::csv_records::{Records, decode_field, get_visible_initial};
use crate::data::input_file::{InputFile, create_read_error};
use crate::{InputError, files, require};
use std::borrow::Cow;
use std::io::{BufRead, BufReader, Cursor, Read};

const SAMPLE_ROW_COUNT: usize = 200;
const MIN_SAMPLE_BYTES: usize = 16 << 10;
const MAX_SAMPLE_BYTES: u64 = 8 << 20;
/// On a tie the later delimiter wins, because commas also occur inside numbers.
const DELIMITERS: [u8; 4] = *b",|;\t";

/// The first records of a file, split at one delimiter.
pub(super) struct Sample {
    pub delimiter: u8,
    /// The most frequent number of cells in a row that has at least two nonempty cells.
    pub width: usize,
    /// The number of rows with that width.
    regular_row_count: usize,
    text: Vec<u8>,
    records: Records,
}

/// A record of a sample. Its cells are decoded on demand.
#[derive(Clone, Copy)]
pub(super) struct Row<'a> {
    text: &'a [u8],
    fields: &'a [Span],
}

impl<'a> Row<'a> {
    /// Returns the number of cells.
    pub fn count_cells(self) -> usize {
        self.fields.len()
    }

    /// Returns the text in `column`, without the whitespace around it.
    pub fn get_cell(self, column: usize) -> Option<Cow<'a, str>> {
        Some(
            match decode_field(self.fields.get(column)?.slice(self.text)) {
                Cow::Borrowed(text) => text.trim().into(),
                Cow::Owned(text) => text.trim().to_owned().into(),
            },
        )
    }

    /// Returns the text of each cell.
    pub fn iter_cells(self) -> impl Iterator<Item = Cow<'a, str>> {
        (0..self.fields.len()).filter_map(move |column| self.get_cell(column))
    }

    /// Returns the number of cells that are not empty.
    pub fn count_nonempty(self) -> usize {
        self.iter_nonempty().count()
    }

    /// Whether at least two cells are not empty.
    pub fn has_several_values(self) -> bool {
        self.fields.len() > 1 && self.iter_nonempty().nth(1).is_some()
    }

    fn iter_nonempty(self) -> impl Iterator<Item = &'a [u8]> {
        let fields = self.fields.iter().map(|field| field.slice(self.text));
        fields.filter(|field| {
            get_visible_initial(field).is_some() || !decode_field(field).trim().is_empty()
        })
    }
}

/// Returns a reader of the text in `file`, without byte-order marks.
pub(super) fn create_text_reader(file: &InputFile) -> Result<impl Read + use<>, InputError> {
    const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();
    let mut reader = files::create_decoder(file.create_reader()?);
    // The decoder removes one mark. A file that was converted and saved again may have two.
    let mut prefix = Vec::new();
    append_bytes(&mut reader, &mut prefix, BYTE_ORDER_MARK.len())?;
    if prefix == BYTE_ORDER_MARK {
        prefix.clear();
    }
    Ok(Cursor::new(prefix).chain(reader))
}

/// Appends `count` bytes to `text`, or all that remain. Returns whether `reader` is at its end.
pub(super) fn append_bytes(
    reader: &mut impl Read,
    text: &mut Vec<u8>,
    count: usize,
) -> Result<bool, InputError> {
    text.reserve_exact(count);
    let result = reader.take(count as u64).read_to_end(text);
    Ok(result.map_err(create_read_error)? < count)
}

impl Sample {
    /// Reads the start of `file` with the delimiter that gives the most rows of one width.
    pub fn read(file: &InputFile) -> Result<Sample, InputError> {
        let mut reader = create_text_reader(file)?.take(MAX_SAMPLE_BYTES);
        let mut text = Vec::new();
        let mut is_final = append_bytes(&mut reader, &mut text, MIN_SAMPLE_BYTES)?;
        let mut samples = Vec::new();
        for delimiter in DELIMITERS {
            let mut records = Records::default();
            loop {
                // Counting the lines is faster than splitting a wide table at each size.
                let line_count = memchr::memchr_iter(b'\n', &text).count();
                if is_final || !(1..SAMPLE_ROW_COUNT).contains(&line_count) {
                    records.split(&text, delimiter, is_final, SAMPLE_ROW_COUNT);
                }
                if is_final || records.list.len() == SAMPLE_ROW_COUNT {
                    break;
                }
                let byte_count = text.len();
                is_final = append_bytes(&mut reader, &mut text, byte_count)?;
            }
            samples.push(Sample::new(&text, records, delimiter));
        }
        require!(
            !(contains_nul(reader)? || memchr::memchr(0, &text).is_some()),
            "it contains NUL bytes, so it is not a table or text, and it is not Parquet, NPZ, NPY or IDX; save it as one of them"
        );
        let best = samples
            .into_iter()
            .max_by_key(|sample| sample.regular_row_count);
        Ok(Sample {
            text,
            ..best.expect("there are delimiters")
        })
    }

    /// Measures the `records` of `text`, which is not stored.
    fn new(text: &[u8], records: Records, delimiter: u8) -> Sample {
        let widths: Vec<usize> = iter_rows(text, &records)
            .filter(|row| row.has_several_values())
            .map(Row::count_cells)
            .collect();
        let count_rows = |width: usize| widths.iter().filter(|&&other| other == width).count();
        let width = widths
            .iter()
            .copied()
            .max_by_key(|&width| (count_rows(width), width))
            .unwrap_or(0);
        Sample {
            delimiter,
            regular_row_count: count_rows(width),
            width,
            text: Vec::new(),
            records,
        }
    }

    /// Returns the rows.
    pub fn list_rows(&self) -> Vec<Row<'_>> {
        iter_rows(&self.text, &self.records).collect()
    }
}

fn iter_rows<'a>(text: &'a [u8], records: &'a Records) -> impl Iterator<Item = Row<'a>> {
    records.list.iter().map(|record| Row {
        text,
        fields: record.fields.slice(&records.fields),
    })
}

fn contains_nul(reader: impl Read) -> Result<bool, InputError> {
    let mut reader = BufReader::with_capacity(64 << 10, reader);
    let mut has_nul = false;
    while let chunk @ [_, ..] = reader.fill_buf().map_err(create_read_error)? {
        has_nul |= memchr::memchr(0, chunk).is_some();
        let byte_count = chunk.len();
        reader.consume(byte_count);
    }
    Ok(has_nul)
}

/// Whether `file` holds sentences, in lines that do not have a regular number of cells.
pub(in crate::data) fn is_prose(file: &InputFile) -> Result<bool, InputError> {
    let sample = Sample::read(file)?;
    let rows = sample.list_rows();
    if sample.regular_row_count >= 3 && 5 * sample.regular_row_count >= 4 * rows.len() {
        return Ok(false);
    }
    let cells: Vec<_> = rows.into_iter().flat_map(Row::iter_cells).collect();
    let words = cells.iter().flat_map(|cell| cell.split_whitespace());
    let word_count = words
        .filter(|word| word.starts_with(char::is_alphabetic))
        .count();
    Ok(word_count > 2 * cells.len())
}

//! Splits CSV text into records and fields, without copying them.
//!
//! The dialect is that of the `csv` crate, which is the tests' reference: CR, LF or CRLF ends a
//! record, empty lines are skipped, and a quote is special only in a field that starts with one.

use super::batch::Span;
use crate::files;
use fearless_simd::{dispatch, prelude::*, u8x64};
use std::borrow::Cow;

const BLOCK_BYTES: usize = 64;

/// The records at the start of some text.
#[derive(Default)]
pub(super) struct Records {
    /// The fields of all records, for `decode_field`.
    pub fields: Vec<Span>,
    pub list: Vec<Record>,
    /// The number of bytes up to the end of the last record.
    pub byte_count: usize,
    /// The number of line feeds in those bytes.
    pub line_feed_count: usize,
}

/// A record in `Records`.
#[derive(Clone, Copy)]
pub(super) struct Record {
    /// The indices of its fields.
    pub fields: Span,
    /// The number of line feeds up to the end of the previous record.
    pub line_feed_count: u32,
}

/// Iterates over the indices of the delimiters, quotes and line breaks in `text`.
struct SyntaxScanner<'a, S> {
    simd: S,
    text: &'a [u8],
    delimiter: u8,
    block_end: usize,
    /// One bit for each match in the current block that has not been returned.
    matches: u64,
}

impl<S: Simd> SyntaxScanner<'_, S> {
    /// Returns the index and the value of the next match.
    #[inline(always)]
    fn find_next(&mut self) -> Option<(usize, u8)> {
        while self.matches == 0 {
            let rest = self.text.get(self.block_end..)?;
            let block = rest.first_chunk().copied().unwrap_or_else(|| {
                let mut padded = [0; BLOCK_BYTES];
                padded[..rest.len()].copy_from_slice(rest);
                padded
            });
            let block = u8x64::from_slice(self.simd, &block);
            let is_line_break = block.simd_eq(b'\n') | block.simd_eq(b'\r');
            self.matches =
                (block.simd_eq(self.delimiter) | block.simd_eq(b'"') | is_line_break).to_bitmask();
            self.block_end += BLOCK_BYTES;
        }
        let offset = self.matches.trailing_zeros() as usize;
        let index = self.block_end.wrapping_sub(BLOCK_BYTES) | offset;
        self.matches &= self.matches - 1;
        Some((index, self.text[index]))
    }
}

impl Records {
    /// Replaces the records by up to `max_count` complete ones from `text`, which is shorter than
    /// 4 GB. If `is_final` is set, the end of `text` completes a record.
    pub fn split(&mut self, text: &[u8], delimiter: u8, is_final: bool, max_count: usize) {
        self.fields.clear();
        self.list.clear();
        self.byte_count = 0;
        self.line_feed_count = 0;
        dispatch!(kernels::simd_level(), simd => {
            let scanner = SyntaxScanner { simd, text, delimiter, block_end: 0, matches: 0 };
            self.append_records(scanner, is_final, max_count)
        })
    }

    #[inline(always)]
    fn append_records(
        &mut self,
        mut scanner: SyntaxScanner<impl Simd>,
        is_final: bool,
        max_count: usize,
    ) {
        let SyntaxScanner {
            text, delimiter, ..
        } = scanner;
        let mut fields = std::mem::take(&mut self.fields);
        let mut first_field = 0;
        let mut start = 0;
        let mut line_feed_count = 0;
        while let Some((mut end, mut byte)) = scanner.find_next() {
            if byte == delimiter {
                fields.push(Span::new(start..end));
                start = end + 1;
                continue;
            }
            let mut field = start..end;
            if byte == b'"' {
                if end > start {
                    continue;
                }
                let quoted = find_quoted_end(&mut scanner, &mut line_feed_count);
                let Some((terminator, quote_count)) = quoted else {
                    break;
                };
                (end, byte) = (terminator, text[terminator]);
                let is_plain = quote_count == 2 && text[end - 1] == b'"';
                field = if is_plain {
                    start + 1..end - 1
                } else {
                    start..end
                };
            }
            line_feed_count += usize::from(byte == b'\n');
            let is_empty_line = end == start && fields.len() == first_field;
            start = end + 1;
            if is_empty_line {
                continue;
            }
            fields.push(Span::new(field));
            if byte != delimiter {
                self.push_record(Span::new(first_field..fields.len()), start, line_feed_count);
                first_field = fields.len();
                if self.list.len() == max_count {
                    break;
                }
            }
        }
        let has_partial_record = start < text.len() || fields.len() > first_field;
        if is_final && has_partial_record && self.list.len() < max_count {
            fields.push(Span::new(start..text.len()));
            self.push_record(
                Span::new(first_field..fields.len()),
                text.len(),
                line_feed_count,
            );
        }
        self.fields = fields;
    }

    #[inline(always)]
    fn push_record(&mut self, fields: Span, byte_count: usize, line_feed_count: usize) {
        self.list.push(Record {
            fields,
            line_feed_count: self.line_feed_count as u32,
        });
        self.byte_count = byte_count;
        self.line_feed_count = line_feed_count;
    }
}

/// Scans a field after its opening quote. Returns the index of the delimiter or the line break that
/// ends it, and the number of its quotes.
#[inline(always)]
fn find_quoted_end(
    scanner: &mut SyntaxScanner<impl Simd>,
    line_feed_count: &mut usize,
) -> Option<(usize, usize)> {
    let mut quote_count = 1;
    let mut closing_quote = None;
    loop {
        let (index, byte) = scanner.find_next()?;
        quote_count += usize::from(byte == b'"');
        match (byte, closing_quote) {
            (b'"', None) => closing_quote = Some(index),
            (b'"', Some(previous)) if previous + 1 == index => closing_quote = None,
            (b'"', Some(_)) => {}
            (_, None) => *line_feed_count += usize::from(byte == b'\n'),
            (_, Some(_)) => return Some((index, quote_count)),
        }
    }
}

/// Returns the text of a field. A field that starts with a quote still has its escapes.
pub(super) fn decode_field(field: &[u8]) -> Cow<'_, str> {
    let Some(mut rest) = field.strip_prefix(b"\"") else {
        return files::decode_cell(field);
    };
    let mut bytes = Vec::with_capacity(rest.len());
    while let Some(index) = memchr::memchr(b'"', rest) {
        bytes.extend(&rest[..index]);
        rest = &rest[index + 1..];
        let Some(after_escape) = rest.strip_prefix(b"\"") else {
            break;
        };
        bytes.push(b'"');
        rest = after_escape;
    }
    bytes.extend(rest);
    files::decode_cell(&bytes).into_owned().into()
}

/// Returns the first byte of a field's text, if it is printable ASCII and not a space or a quote.
#[inline]
pub(super) fn get_visible_initial(field: &[u8]) -> Option<u8> {
    let initial = *field.first()?;
    (initial.is_ascii_graphic() && initial != b'"').then_some(initial)
}

#[cfg(test)]
mod tests {
    use super::*;
    use rand::RngExt;
    use rand::seq::IndexedRandom;

    type NumberedRecord = (u64, Vec<String>);

    fn read_with_csv_crate(text: &[u8]) -> Vec<NumberedRecord> {
        let mut builder = csv::ReaderBuilder::new();
        let reader = builder.has_headers(false).flexible(true).from_reader(text);
        let records = reader.into_records().map(Result::unwrap);
        records
            .map(|record| {
                let texts = record.iter().map(String::from).collect();
                (record.position().unwrap().line(), texts)
            })
            .collect()
    }

    fn read_in_two_chunks(text: &[u8], first_length: usize) -> Vec<NumberedRecord> {
        let mut output = Vec::new();
        let mut records = Records::default();
        for (end, is_final) in [(first_length, false), (text.len(), true)] {
            let chunk = &text[records.byte_count..end];
            let first_line = 1 + records.line_feed_count as u64;
            records.split(chunk, b',', is_final, usize::MAX);
            output.extend(records.list.iter().map(|record| {
                let fields = record.fields.slice(&records.fields).iter();
                let texts = fields.map(|field| decode_field(field.slice(chunk)).into_owned());
                (
                    first_line + u64::from(record.line_feed_count),
                    texts.collect(),
                )
            }));
        }
        output
    }

    #[test]
    fn split_matches_csv_crate_at_any_chunk_boundary() {
        let mut rng = crate::rng::create_rng("test", &[]);
        for _ in 0..5000 {
            let length = rng.random_range(0..200);
            let text: Vec<u8> = (0..length)
                .map(|_| *b"ab ,,\"\"\r\n".choose(&mut rng).unwrap())
                .collect();
            assert_eq!(
                read_in_two_chunks(&text, rng.random_range(0..=length)),
                read_with_csv_crate(&text),
                "{}",
                text.escape_ascii()
            );
        }
    }
}

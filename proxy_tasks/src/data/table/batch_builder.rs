//! Parses a file's cells into a `Batch`, one column at a time.

use super::batch::{Batch, CellTag, ColumnSummary, Entries, Entry, Span};
use super::cell::{Cell, CellKind};
use super::dates::parse_numeric_date;
use super::decimals::{MAX_SHORT_LENGTH, ShortDecimal, WINDOW_BYTES, parse_long_decimal};
use super::notation::Readings;
use super::numbers::parse_plain_number;
use crate::{InputError, require};
use kernels::nn::run_vectorized;
use rustc_hash::FxBuildHasher;
use std::borrow::Cow;
use std::hash::BuildHasher;

/// The maximum size of a batch's source, so that `u32` can index it with its padding.
pub(super) const MAX_SOURCE_BYTES: usize = u32::MAX as usize - WINDOW_BYTES;
const SLOT_COUNT: usize = 4096;
const PREFIX_BYTES: usize = size_of::<u128>();
/// For each length, the bits of that many bytes.
const PREFIX_MASKS: [u128; PREFIX_BYTES + 1] = {
    let mut masks = [0; _];
    let mut length = 1;
    while length < masks.len() {
        masks[length] = masks[length - 1] << 8 | 0xff;
        length += 1;
    }
    masks
};
/// The number of cells from which the fastest parser for a column is chosen.
const PROBED_ROW_COUNT: usize = 4;

/// Converts the bytes of a cell to its text.
pub(super) type Decoder = fn(&[u8]) -> Cow<'_, str>;

/// A cell as a file stores it.
#[derive(Clone, Copy)]
pub(super) enum RawCell {
    /// NaN is missing.
    Number(f64),
    /// In seconds. NaN is missing.
    Date(f64),
    /// The position of its bytes in the batch's source.
    Text(Span),
}

impl RawCell {
    /// A null.
    pub const MISSING: RawCell = RawCell::Number(f64::NAN);

    /// Returns the position of the cell's text, which is empty for a number.
    #[inline]
    pub fn get_span(&self) -> Span {
        match self {
            RawCell::Text(span) => *span,
            _ => Span::default(),
        }
    }

    /// Appends `text` to `source`, and returns its cell.
    #[inline]
    pub fn store_text(text: &[u8], source: &mut Vec<u8>) -> RawCell {
        let start = source.len();
        source.extend_from_slice(text);
        RawCell::Text(Span::new(start..source.len()))
    }
}

/// Returns the number of rows in a batch of a table with `column_count` columns.
pub(super) fn choose_row_count(column_count: usize) -> usize {
    const CELL_COUNT: usize = 1 << 14;
    const MIN_ROW_COUNT: usize = 16;
    (CELL_COUNT / column_count.max(1)).max(MIN_ROW_COUNT)
}

/// The bytes from which an entry was parsed.
struct EntryKey {
    prefix: u128,
    span: Span,
}

/// Finds the entries of the column that is being parsed, and creates new ones.
struct EntryCache {
    decode: Decoder,
    entries: Entries,
    /// One for each entry.
    keys: Vec<EntryKey>,
    /// The index of the column's first entry.
    first_entry: usize,
    /// A direct-mapped cache of entry indices. A collision only creates a second entry for a text.
    slots: Box<[u32; SLOT_COUNT]>,
}

/// Fills a batch, and reuses its memory for the next one.
pub(super) struct BatchBuilder {
    batch: Batch,
    cache: EntryCache,
    /// Working memory, with one item for each row.
    decimals: Vec<ShortDecimal>,
}

impl BatchBuilder {
    /// Creates a builder for cells whose text `decode` returns.
    pub fn new(decode: Decoder) -> BatchBuilder {
        BatchBuilder {
            batch: Batch::default(),
            cache: EntryCache {
                decode,
                entries: Entries::default(),
                keys: Vec::new(),
                first_entry: 0,
                slots: Box::new([u32::MAX; _]),
            },
            decimals: Vec::new(),
        }
    }

    /// Starts a batch of `column_count` columns, with a row at each of `locations`. The texts of its
    /// cells are in `source`.
    pub fn start_batch(
        &mut self,
        locations: impl Iterator<Item = u64>,
        column_count: usize,
        source: &[u8],
    ) -> Result<(), InputError> {
        require!(
            source.len() <= MAX_SOURCE_BYTES,
            "a few rows hold more than 4 GB of text; remove the column with the longest cells"
        );
        let batch = &mut self.batch;
        batch.locations.clear();
        batch.locations.extend(locations);
        batch.source.clear();
        batch.source.reserve(source.len() + WINDOW_BYTES);
        batch.source.extend_from_slice(source);
        batch.source.extend([0; WINDOW_BYTES]);
        batch.columns.clear();
        let cell_count = batch.tags.len().max(column_count * batch.locations.len());
        batch.readings.resize(cell_count, Readings::NONE);
        batch.tags.resize(cell_count, CellTag::default());
        self.decimals
            .resize(batch.locations.len(), ShortDecimal::default());
        self.cache.entries = std::mem::take(&mut batch.entries);
        self.cache.entries.list.clear();
        self.cache.entries.text.clear();
        self.cache.keys.clear();
        self.cache.first_entry = 0;
        Ok(())
    }

    /// Returns the batch, once all its columns have been added.
    pub fn finish_batch(&mut self) -> &mut Batch {
        self.batch.entries = std::mem::take(&mut self.cache.entries);
        &mut self.batch
    }

    /// Adds a column with one of `cells` for each row.
    pub fn push_column(&mut self, cells: impl Iterator<Item = RawCell>) {
        let (source, readings, tags) = self.batch.get_next_column();
        let mut kinds = 0;
        for ((readings, tag), cell) in readings.iter_mut().zip(tags).zip(cells) {
            (*readings, *tag) = match cell {
                RawCell::Number(number) => tag_binary(number, CellKind::Number),
                RawCell::Date(seconds) => tag_binary(seconds, CellKind::Date),
                RawCell::Text(span) => self.cache.parse_text(source, span),
            };
            kinds |= tag.kind.to_bit();
        }
        self.finish_column(kinds);
    }

    /// Adds a column with the text at one of `spans` for each row. It is faster than `push_column`.
    pub fn push_text_column(&mut self, spans: impl Iterator<Item = Span> + Clone) {
        let (source, readings, tags) = self.batch.get_next_column();
        let is_short_number = |span: Span| {
            span.get_length() <= MAX_SHORT_LENGTH + 1 && source[span.start as usize] <= b'9'
        };
        let has_short_numbers = spans.clone().take(PROBED_ROW_COUNT).any(is_short_number);
        let kinds = if has_short_numbers {
            load_decimals(source, spans.clone(), &mut self.decimals, tags);
            let parsed_count = parse_decimals(&self.decimals, readings);
            let kinds = if parsed_count > 0 {
                CellKind::Number.to_bit()
            } else {
                0
            };
            if parsed_count == readings.len() {
                kinds
            } else {
                kinds
                    | self
                        .cache
                        .parse_texts::<true>(source, spans, readings, tags)
            }
        } else {
            self.cache
                .parse_texts::<false>(source, spans, readings, tags)
        };
        self.finish_column(kinds);
    }

    fn finish_column(&mut self, kinds: u8) {
        let entries = self.cache.first_entry..self.cache.keys.len();
        self.cache.first_entry = entries.end;
        self.batch.columns.push(ColumnSummary { entries, kinds });
    }
}

/// Loads the start of each cell, and tags it as a number.
#[inline(never)]
fn load_decimals(
    source: &[u8],
    spans: impl Iterator<Item = Span>,
    decimals: &mut [ShortDecimal],
    tags: &mut [CellTag],
) {
    for ((decimal, tag), span) in decimals.iter_mut().zip(tags).zip(spans) {
        *decimal = ShortDecimal::load(get_window(source, span), span.get_length());
        *tag = CellTag::from_span(span, CellKind::Number);
    }
}

/// Parses the `decimals`, and returns the number of valid ones.
fn parse_decimals(decimals: &[ShortDecimal], readings: &mut [Readings]) -> usize {
    run_vectorized(
        #[inline(always)]
        || {
            if decimals.first().is_some_and(|first| first.is_integer()) {
                let mut has_other_cells = false;
                for (readings, decimal) in readings.iter_mut().zip(decimals) {
                    *readings = decimal.parse_integer();
                    has_other_cells |= !decimal.is_integer();
                }
                if !has_other_cells {
                    return decimals.len();
                }
            }
            let mut parsed_count = 0usize;
            for (readings, decimal) in readings.iter_mut().zip(decimals) {
                *readings = decimal.parse();
                parsed_count = parsed_count.wrapping_add(usize::from(!readings.is_none()));
            }
            parsed_count
        },
    )
}

#[inline(always)]
fn get_window(source: &[u8], span: Span) -> &[u8; WINDOW_BYTES] {
    let start = span.start as usize;
    source[start..start + WINDOW_BYTES]
        .as_array()
        .expect("the lengths are equal")
}

impl EntryCache {
    /// Parses the cells at `spans`, and returns the union of their kinds. If `SKIPS_NUMBERS` is set,
    /// it skips those that have `readings` already.
    fn parse_texts<const SKIPS_NUMBERS: bool>(
        &mut self,
        source: &[u8],
        spans: impl Iterator<Item = Span>,
        readings: &mut [Readings],
        tags: &mut [CellTag],
    ) -> u8 {
        run_vectorized(
            #[inline(always)]
            || {
                let mut kinds = 0;
                for ((readings, tag), span) in readings.iter_mut().zip(tags).zip(spans) {
                    if !SKIPS_NUMBERS || readings.is_none() {
                        (*readings, *tag) = self.parse_text(source, span);
                        kinds |= tag.kind.to_bit();
                    }
                }
                kinds
            },
        )
    }

    #[inline(always)]
    fn parse_text(&mut self, source: &[u8], span: Span) -> (Readings, CellTag) {
        let window = get_window(source, span);
        let length = span.get_length();
        if length == 0 {
            return (Readings::NONE, CellTag::default());
        }
        if window[0] <= b'9' && window[0] >= b'+' {
            if let Some(readings) = parse_long_decimal(window, length) {
                return (readings, CellTag::from_span(span, CellKind::Number));
            }
            if let Some((readings, kind)) = window.get(..length).and_then(parse_date_or_number) {
                return (readings, CellTag::from_span(span, kind));
            }
        }
        let bytes = u128::from_le_bytes(*window.first_chunk().expect("it is longer"));
        let prefix = bytes & PREFIX_MASKS[length.min(PREFIX_BYTES)];
        let index = self.find_entry(source, EntryKey { prefix, span });
        let entry = &self.entries.list[index];
        let tag = CellTag {
            index: index as u32,
            length: 0,
            kind: entry.kind,
            is_entry: true,
        };
        (entry.readings, tag)
    }

    /// Returns the index of an entry for `key`, which is created unless it is in the cache.
    #[inline(always)]
    fn find_entry(&mut self, source: &[u8], key: EntryKey) -> usize {
        let length = key.span.get_length();
        let is_short = length <= PREFIX_BYTES;
        let hash = if is_short {
            FxBuildHasher.hash_one(key.prefix)
        } else {
            FxBuildHasher.hash_one(key.span.slice(source))
        };
        let slot = &mut self.slots[hash as usize % SLOT_COUNT];
        let index = *slot as usize;
        if let Some(cached) = self.keys.get(index)
            && index >= self.first_entry
            && cached.prefix == key.prefix
            && cached.span.get_length() == length
            && (is_short || cached.span.slice(source) == key.span.slice(source))
        {
            return index;
        }
        *slot = self.keys.len() as u32;
        self.push_entry(key.span.slice(source));
        self.keys.push(key);
        self.keys.len() - 1
    }

    #[inline(never)]
    fn push_entry(&mut self, bytes: &[u8]) {
        let text = (self.decode)(bytes);
        let cell = Cell::parse(&text);
        let start = self.entries.text.len();
        self.entries.text.push_str(cell.text);
        self.entries.list.push(Entry {
            text: start..start + cell.text.len(),
            kind: cell.kind,
            readings: cell.readings,
        });
    }
}

#[inline(always)]
fn tag_binary(value: f64, kind: CellKind) -> (Readings, CellTag) {
    let tag = CellTag {
        kind: if value.is_nan() {
            CellKind::Missing
        } else {
            kind
        },
        ..CellTag::default()
    };
    (Readings::new(value), tag)
}

/// Parses the forms of dates and numbers that seldom repeat, so that an entry would not be reused.
#[inline(never)]
fn parse_date_or_number(text: &[u8]) -> Option<(Readings, CellKind)> {
    match parse_numeric_date(text) {
        Some(readings) => Some((readings, CellKind::Date)),
        None => Some((parse_plain_number(text)?, CellKind::Number)),
    }
}

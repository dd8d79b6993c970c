//! The parsed cells of consecutive rows, stored by column.

use super::cell::{Cell, CellKind, MAX_EXACT_INTEGER, create_number_key};
use super::notation::Readings;
use crate::data::grouping::GroupKey;
use std::ops::Range;

/// A range of indices, in half the memory of a `Range<usize>`.
#[derive(Clone, Copy, Default)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
}

impl Span {
    /// Creates a span from a `range` that ends below 2^32.
    #[inline(always)]
    pub fn new(range: Range<usize>) -> Span {
        Span {
            start: range.start as u32,
            end: range.end as u32,
        }
    }

    /// Returns the indices.
    #[inline(always)]
    pub fn to_range(self) -> Range<usize> {
        self.start as usize..self.end as usize
    }

    /// Returns the number of indices.
    #[inline(always)]
    pub fn get_length(self) -> usize {
        self.end.wrapping_sub(self.start) as usize
    }

    /// Returns the part of `items` at the indices.
    #[inline(always)]
    pub fn slice<T>(self, items: &[T]) -> &[T] {
        &items[self.to_range()]
    }
}

/// The kind of a cell, and where its text is.
#[derive(Clone, Copy, Default)]
#[repr(C, align(8))]
pub(super) struct CellTag {
    /// The index of the cell's entry if `is_entry` is set, and otherwise of its text in the source.
    pub index: u32,
    /// The length of the text in the source.
    pub length: u16,
    pub kind: CellKind,
    pub is_entry: bool,
}

impl CellTag {
    /// Creates the tag of a cell whose text is at `span` in the source, and is short and ASCII.
    #[inline(always)]
    pub fn from_span(span: Span, kind: CellKind) -> CellTag {
        CellTag {
            index: span.start,
            length: span.get_length() as u16,
            kind,
            is_entry: false,
        }
    }
}

/// A text that was parsed once for several cells of a column.
pub(super) struct Entry {
    /// Its position in `Entries::text`.
    pub text: Range<usize>,
    pub kind: CellKind,
    pub readings: Readings,
}

/// The entries of all columns, in order.
#[derive(Default)]
pub(super) struct Entries {
    pub list: Vec<Entry>,
    pub text: String,
}

/// What the cells of one column have in common.
pub(super) struct ColumnSummary {
    /// The indices of the column's entries.
    pub entries: Range<usize>,
    /// The union of the cells' `CellKind::to_bit`.
    pub kinds: u8,
}

/// The cells of consecutive rows. `batch_builder` fills it.
#[derive(Default)]
pub(in crate::data) struct Batch {
    /// The line or the index of each row.
    pub(super) locations: Vec<u64>,
    /// The bytes from which the cells were parsed.
    pub(super) source: Vec<u8>,
    /// One for each cell, column by column. Both are NaN unless the cell is a number or a date.
    pub(super) readings: Vec<Readings>,
    /// In the same order.
    pub(super) tags: Vec<CellTag>,
    pub(super) entries: Entries,
    pub(super) columns: Vec<ColumnSummary>,
}

/// The cells of one column of a batch.
#[derive(Clone, Copy)]
pub(super) struct ColumnCells<'a> {
    pub locations: &'a [u64],
    pub readings: &'a [Readings],
    pub tags: &'a [CellTag],
    summary: &'a ColumnSummary,
    batch: &'a Batch,
}

impl Batch {
    /// Returns the cells of the column `index`.
    #[inline]
    pub(super) fn get_column(&self, index: usize) -> ColumnCells<'_> {
        let row_count = self.locations.len();
        ColumnCells {
            locations: &self.locations,
            readings: &self.readings[index * row_count..][..row_count],
            tags: &self.tags[index * row_count..][..row_count],
            summary: &self.columns[index],
            batch: self,
        }
    }

    /// Returns the source, and the cells of the first column that has no summary yet.
    pub(super) fn get_next_column(&mut self) -> (&[u8], &mut [Readings], &mut [CellTag]) {
        let start = self.columns.len() * self.locations.len();
        let cells = start..start + self.locations.len();
        (
            &self.source,
            &mut self.readings[cells.clone()],
            &mut self.tags[cells],
        )
    }

    /// Removes the rows for which `is_kept` is false.
    pub(super) fn retain_rows(&mut self, is_kept: &[bool]) {
        if !is_kept.contains(&false) {
            return;
        }
        let kept_rows: Vec<usize> = (0..is_kept.len()).filter(|&row| is_kept[row]).collect();
        let mut next_index = 0;
        for (column, summary) in self.columns.iter_mut().enumerate() {
            summary.kinds = 0;
            for index in kept_rows.iter().map(|row| column * is_kept.len() + row) {
                summary.kinds |= self.tags[index].kind.to_bit();
                self.tags[next_index] = self.tags[index];
                self.readings[next_index] = self.readings[index];
                next_index += 1;
            }
        }
        self.locations = kept_rows.iter().map(|&row| self.locations[row]).collect();
    }

    fn get_entry_cell(&self, index: usize) -> Cell<'_> {
        let entry = &self.entries.list[index];
        Cell {
            text: &self.entries.text[entry.text.clone()],
            kind: entry.kind,
            readings: entry.readings,
        }
    }
}

impl<'a> ColumnCells<'a> {
    /// Whether some cell is of `kind`.
    #[inline]
    pub fn contains(&self, kind: CellKind) -> bool {
        self.summary.kinds & kind.to_bit() != 0
    }

    /// Returns the number of cells of `kind`.
    #[inline(always)]
    pub fn count_cells(&self, kind: CellKind) -> usize {
        match self.contains(kind) {
            false => 0,
            true if self.summary.kinds == kind.to_bit() => self.tags.len(),
            true => self.tags.iter().filter(|tag| tag.kind == kind).count(),
        }
    }

    /// Returns the text of the cell in `row`, as UTF-8.
    #[inline]
    pub fn get_bytes(&self, row: usize) -> &'a [u8] {
        let tag = self.tags[row];
        if tag.is_entry {
            self.batch
                .get_entry_cell(tag.index as usize)
                .text
                .as_bytes()
        } else {
            &self.batch.source[tag.index as usize..][..usize::from(tag.length)]
        }
    }

    /// Returns the cell in `row`.
    #[inline]
    pub fn get_cell(&self, row: usize) -> Cell<'a> {
        let tag = self.tags[row];
        if tag.is_entry {
            return self.batch.get_entry_cell(tag.index as usize);
        }
        Cell {
            text: str::from_utf8(self.get_bytes(row)).expect("other text has an entry"),
            kind: tag.kind,
            readings: self.readings[row],
        }
    }

    /// Returns the key of the cell in `row` as an identifier, unless it is missing.
    #[inline]
    pub fn get_group_key(&self, row: usize) -> Option<GroupKey> {
        match self.readings[row].get_any() {
            number if number.abs() < MAX_EXACT_INTEGER => Some(create_number_key(number)),
            _ => self.get_cell(row).to_group_key(),
        }
    }

    /// Returns a cell for each entry.
    pub fn iter_entries(&self) -> impl Iterator<Item = Cell<'a>> + use<'a> {
        let batch = self.batch;
        self.summary
            .entries
            .clone()
            .map(|index| batch.get_entry_cell(index))
    }

    /// Returns `convert` of each cell. It is called once for the cells that share an entry.
    pub fn map_cells<T: Copy>(self, convert: impl Fn(Cell<'a>) -> T) -> impl Iterator<Item = T> {
        let converted: Vec<T> = self.iter_entries().map(&convert).collect();
        let first_entry = self.summary.entries.start;
        self.tags.iter().enumerate().map(move |(row, tag)| {
            if tag.is_entry {
                converted[tag.index as usize - first_entry]
            } else {
                convert(self.get_cell(row))
            }
        })
    }

    /// Returns the first row and the number of cells of each entry, in order of appearance.
    pub fn count_entries(&self) -> impl Iterator<Item = (usize, usize)> {
        let get_index = |tag: &CellTag| tag.index as usize - self.summary.entries.start;
        let mut counts = vec![0; self.summary.entries.len()];
        let mut first_rows = Vec::with_capacity(counts.len());
        for (row, tag) in self.tags.iter().enumerate().filter(|(_, tag)| tag.is_entry) {
            let count = &mut counts[get_index(tag)];
            if *count == 0 {
                first_rows.push(row);
            }
            *count += 1;
        }
        first_rows
            .into_iter()
            .map(move |row| (row, counts[get_index(&self.tags[row])]))
    }
}

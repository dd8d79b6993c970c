//! Detects rows that hold totals or averages of other rows.

use super::batch::Batch;
use super::cell::{Cell, CellKind};
use crate::data::names::write_lowercase;
use kernels::nn::run_vectorized;
use rustc_hash::FxHashMap;
use std::ops::Range;

/// A labeled row among this many last rows is a summary even if it does not hold the sums.
const TRAILING_ROW_COUNT: usize = 3;
/// The relative error of a sum, which allows for rounded cells.
const SUM_TOLERANCE: f64 = 1e-3;

/// A row with a summary word whose numbers are not the sums of the preceding rows.
struct Candidate {
    location: u64,
    row_index: usize,
    label: String,
}

/// Observes all rows in order, and reports the summaries among them.
pub(super) struct SummaryDetector {
    /// The sum of each column, without the summaries and without `last_row`.
    sums: Vec<f64>,
    /// `sums` at the most recent summary.
    block_start: Vec<f64>,
    block_row_count: usize,
    /// The numbers of the most recent row, with zero for other cells.
    last_row: Vec<f64>,
    /// Working memory for the numbers of one column.
    numbers: Vec<f64>,
    last_location: u64,
    row_count: usize,
    candidates: Vec<Candidate>,
    label_counts: FxHashMap<String, usize>,
    summary_locations: Vec<u64>,
}

impl SummaryDetector {
    /// Creates a detector for rows of `column_count` cells.
    pub fn new(column_count: usize) -> SummaryDetector {
        SummaryDetector {
            sums: vec![0.0; column_count],
            block_start: vec![0.0; column_count],
            block_row_count: 0,
            last_row: vec![0.0; column_count],
            numbers: Vec::new(),
            last_location: 0,
            row_count: 0,
            candidates: Vec::new(),
            label_counts: FxHashMap::default(),
            summary_locations: Vec::new(),
        }
    }

    /// Observes the next rows.
    pub fn add_batch(&mut self, batch: &Batch) {
        let mut start = 0;
        for (row, label) in find_labels(batch).into_iter().enumerate() {
            if let Some(label) = label {
                self.add_rows(batch, start..row + 1);
                self.check_last_row(label);
                start = row + 1;
            }
        }
        self.add_rows(batch, start..batch.locations.len());
    }

    fn add_rows(&mut self, batch: &Batch, rows: Range<usize>) {
        let Some(&location) = batch.locations[rows.clone()].last() else {
            return;
        };
        self.last_location = location;
        self.block_row_count += rows.len();
        self.row_count += rows.len();
        self.numbers.resize(rows.len(), 0.0);
        run_vectorized(
            #[inline(always)]
            || {
                for (column, (sum, last)) in
                    self.sums.iter_mut().zip(&mut self.last_row).enumerate()
                {
                    *sum += std::mem::take(last);
                    let cells = batch.get_column(column);
                    if !cells.contains(CellKind::Number) {
                        continue;
                    }
                    let inputs = cells.tags[rows.clone()]
                        .iter()
                        .zip(&cells.readings[rows.clone()]);
                    for (number, (tag, readings)) in self.numbers.iter_mut().zip(inputs) {
                        let value = readings.get_any();
                        *number = if tag.kind == CellKind::Number {
                            value
                        } else {
                            0.0
                        };
                    }
                    let (last_number, others) = self.numbers.split_last().expect("there are rows");
                    *sum = others.iter().fold(*sum, |sum, number| sum + number);
                    *last = *last_number;
                }
            },
        );
    }

    /// Decides whether the last row, which has the summary word `label`, is a summary or may be one.
    fn check_last_row(&mut self, label: &str) {
        let location = self.last_location;
        let block_sums = self
            .sums
            .iter()
            .zip(&self.block_start)
            .map(|(sum, start)| sum - start);
        if self.block_row_count > 2 && self.holds_sums(block_sums)
            || self.row_count > 2 && self.holds_sums(self.sums.iter().copied())
        {
            self.summary_locations.push(location);
            self.block_start.clone_from(&self.sums);
            self.block_row_count = 0;
            self.last_row.fill(0.0);
            return;
        }
        *self.label_counts.entry(label.into()).or_default() += 1;
        let row_count = self.row_count;
        self.candidates
            .retain(|candidate| candidate.is_at_edge(row_count));
        self.candidates.push(Candidate {
            location,
            row_index: row_count - 1,
            label: label.into(),
        });
    }

    /// Whether most nonzero numbers of the last row equal `sums`.
    fn holds_sums(&self, sums: impl Iterator<Item = f64>) -> bool {
        let mut nonzero_count = 0;
        let mut match_count = 0;
        let mut has_large_match = false;
        for (value, sum) in self
            .last_row
            .iter()
            .zip(sums)
            .filter(|(value, _)| **value != 0.0)
        {
            let is_match = (value - sum).abs() <= SUM_TOLERANCE * sum.abs();
            nonzero_count += 1;
            match_count += usize::from(is_match);
            // Flags and small counts equal their column's sum by chance.
            has_large_match |= is_match && (value.abs() > 2.0 || value.fract() != 0.0);
        }
        has_large_match && 2 * match_count > nonzero_count
    }

    /// Returns the locations of the summary rows, in increasing order.
    pub fn finish(mut self) -> Vec<u64> {
        if self.holds_sums(self.sums.iter().copied()) {
            self.summary_locations.push(self.last_location);
        }
        // A label that occurs in other rows is a category, such as a rating of `average`.
        for candidate in &self.candidates {
            if candidate.is_at_edge(self.row_count) && self.label_counts[&candidate.label] == 1 {
                self.summary_locations.push(candidate.location);
            }
        }
        self.summary_locations.sort();
        self.summary_locations.dedup();
        self.summary_locations
    }
}

impl Candidate {
    fn is_at_edge(&self, row_count: usize) -> bool {
        self.row_index == 0 || self.row_index + TRAILING_ROW_COUNT >= row_count
    }
}

/// Returns the first summary label in each row of `batch`, or an empty vector if no row has one.
fn find_labels<'a>(batch: &'a Batch) -> Vec<Option<&'a str>> {
    let get_label = |cell: Cell<'a>| {
        (cell.kind == CellKind::Text && is_summary_label(cell.text)).then_some(cell.text)
    };
    let mut labels = Vec::new();
    for cells in (0..batch.columns.len()).map(|column| batch.get_column(column)) {
        if cells.iter_entries().find_map(get_label).is_some() {
            labels.resize(batch.locations.len(), None);
            for (first_label, label) in labels.iter_mut().zip(cells.map_cells(get_label)) {
                *first_label = first_label.or(label);
            }
        }
    }
    labels
}

/// Whether `text` starts or ends with a summary word, as `Total`, `Grand total:` and `Sum 2024` do.
fn is_summary_label(text: &str) -> bool {
    let bytes = text.strip_suffix(':').unwrap_or(text).as_bytes();
    let mut words = bytes.split(|&byte| byte == b' ');
    words.next().is_some_and(is_summary_word) || words.next_back().is_some_and(is_summary_word)
}

fn is_summary_word(word: &[u8]) -> bool {
    match write_lowercase(word, &mut [0; 8]) {
        b"total" | b"totals" | b"subtotal" | b"sum" | b"average" | b"avg" | b"mean" => true,
        b"summe" | b"gesamt" | b"totale" | b"totaal" => true,
        _ => word == "合计".as_bytes() || word == "合計".as_bytes(),
    }
}

//! Removes the rows of a table that are not examples.

use super::batch::Batch;
use super::cell::CellKind;

/// Decides which rows are examples.
pub(super) struct RowFilter {
    pub target_columns: Vec<usize>,
    /// The placeholders, such as `NA`, that are classes in this table.
    pub class_placeholders: Vec<Box<str>>,
    /// In increasing order.
    pub summary_locations: Vec<u64>,
}

impl RowFilter {
    /// Removes the rows of totals and averages.
    pub fn remove_summaries(&self, batch: &mut Batch) {
        if !self.summary_locations.is_empty() {
            let is_regular = |location| self.summary_locations.binary_search(location).is_err();
            let is_kept: Vec<bool> = batch.locations.iter().map(is_regular).collect();
            batch.retain_rows(&is_kept);
        }
    }

    /// Removes the rows in which a target is missing, and returns their number.
    pub fn remove_unlabeled(&self, batch: &mut Batch) -> usize {
        let mut is_labeled = vec![true; batch.locations.len()];
        for cells in self
            .target_columns
            .iter()
            .map(|&column| batch.get_column(column))
        {
            if !cells.contains(CellKind::Missing) && !cells.contains(CellKind::Placeholder) {
                continue;
            }
            for (row, is_labeled) in is_labeled.iter_mut().enumerate() {
                *is_labeled &= match cells.tags[row].kind {
                    CellKind::Missing => false,
                    CellKind::Placeholder => self.is_class(cells.get_cell(row).text),
                    _ => true,
                };
            }
        }
        batch.retain_rows(&is_labeled);
        is_labeled.len() - batch.locations.len()
    }

    fn is_class(&self, placeholder: &str) -> bool {
        self.class_placeholders
            .iter()
            .any(|name| **name == *placeholder)
    }
}

//! A matrix that is filled in blocks of rows, one column at a time.

use crate::InputError;
use crate::data::limits::{check_value_count, reserve_values};
use ndarray::ArrayD;
use std::ops::Range;

/// A row-major matrix whose unwritten values are the default.
pub(super) struct OutputRows<T> {
    values: Vec<T>,
    width: usize,
    /// The indices from the next column of the first selected row to the end of the last.
    selection: Range<usize>,
}

impl<T: Copy + Default> OutputRows<T> {
    /// Creates a matrix with `width` columns and no rows.
    pub fn new(width: usize) -> Self {
        OutputRows {
            values: Vec::new(),
            width,
            selection: 0..0,
        }
    }

    /// Allocates memory for at least `row_count` rows.
    pub fn reserve_rows(&mut self, row_count: usize) -> Result<(), InputError> {
        reserve_values(
            &mut self.values,
            check_value_count(&[row_count, self.width])?,
        )
    }

    /// Selects the `rows` to fill next, and appends those that do not exist.
    pub fn select_rows(&mut self, rows: Range<usize>) {
        self.selection = rows.start * self.width..rows.end * self.width;
        let value_count = self.selection.end.max(self.values.len());
        self.values.resize(value_count, T::default());
    }

    /// Returns, for each selected row, a slice that starts with its next `column_count` values.
    pub fn take_columns(&mut self, column_count: usize) -> impl Iterator<Item = &mut [T]> {
        let selection = self.selection.clone();
        self.selection.start += column_count;
        self.values[selection].chunks_mut(self.width)
    }

    /// Writes `values` to the next column of the selected rows.
    #[inline(always)]
    pub fn write_column(&mut self, values: impl Iterator<Item = T>) {
        let output = &mut self.values[self.selection.clone()];
        self.selection.start += 1;
        let mut index = 0usize;
        for value in values {
            output[index] = value;
            index = index.wrapping_add(self.width);
        }
    }

    /// Moves the column `order[i]` to index `i`, for each `i`.
    pub fn permute_columns(&mut self, order: &[usize]) {
        let moves: Vec<(usize, usize)> = order
            .iter()
            .copied()
            .enumerate()
            .filter(|(index, source)| index != source)
            .collect();
        if moves.is_empty() {
            return;
        }
        let mut old_row = vec![T::default(); self.width];
        for row in self.values.chunks_exact_mut(self.width) {
            old_row.copy_from_slice(row);
            for &(index, source) in &moves {
                row[index] = old_row[source];
            }
        }
    }

    /// Returns the values of all rows.
    pub fn into_values(mut self) -> Vec<T> {
        self.values.shrink_to_fit();
        self.values
    }

    /// Returns the matrix, which is expected to have `row_count` rows.
    pub fn into_array(self, row_count: usize) -> Result<ArrayD<T>, InputError> {
        ArrayD::from_shape_vec(vec![row_count, self.width], self.into_values())
            .map_err(|_| create_change_error())
    }
}

/// Creates the error for a table that has different rows in two passes.
pub(super) fn create_change_error() -> InputError {
    InputError("the file changed while it was being read; try again".into())
}

//! Limits on the size of a data set.

use crate::{InputError, require};

/// The minimum number of examples in a data set.
pub(super) const MIN_EXAMPLE_COUNT: usize = 20;
/// The maximum number of input values in a data set: 8 GB as float32.
pub(super) const MAX_VALUE_COUNT: usize = 1 << 31;
/// The maximum number of columns in a table.
pub(super) const MAX_COLUMN_COUNT: usize = 100_000;
/// The maximum number of classes.
pub(super) const MAX_CLASS_COUNT: usize = 10_000;
/// The maximum size of a plain text.
pub(super) const MAX_TEXT_BYTES: usize = 256 << 20;
/// The maximum size of a pipe's or an archive member's contents.
pub(super) const MAX_SPOOLED_BYTES: u64 = 32 << 30;

/// Returns the number of values in an array of `shape`, unless it exceeds [`MAX_VALUE_COUNT`].
pub(super) fn check_value_count(shape: &[usize]) -> Result<usize, InputError> {
    // An empty axis must not hide the size of the others, which still determine allocations.
    let bound = shape
        .iter()
        .fold(1usize, |count, &size| count.saturating_mul(size.max(1)));
    require!(
        bound <= MAX_VALUE_COUNT,
        "the shape {shape:?} is over the limit of {MAX_VALUE_COUNT} numbers; use a sample"
    );
    Ok(shape.iter().product())
}

/// Refuses a table with more than [`MAX_COLUMN_COUNT`] columns.
pub(super) fn check_column_count(column_count: usize) -> Result<(), InputError> {
    require!(
        column_count <= MAX_COLUMN_COUNT,
        "the table has {column_count} columns; the limit is {MAX_COLUMN_COUNT}"
    );
    Ok(())
}

/// Allocates a vector for `capacity` values, or reports that they do not fit in memory.
pub(super) fn allocate_values<T>(capacity: usize) -> Result<Vec<T>, InputError> {
    let mut values = Vec::new();
    reserve_values(&mut values, capacity)?;
    Ok(values)
}

/// Grows `values` to at least `capacity`, or reports that they do not fit in memory.
pub(super) fn reserve_values<T>(values: &mut Vec<T>, capacity: usize) -> Result<(), InputError> {
    require!(
        values
            .try_reserve_exact(capacity.saturating_sub(values.len()))
            .is_ok(),
        "{capacity} numbers do not fit in memory; use a sample"
    );
    kernels::request_huge_pages(values);
    Ok(())
}

//! Readers for binary arrays: NumPy's NPY and NPZ, and MNIST's IDX.

mod examples;
pub(super) mod idx;
pub(super) mod npy;
pub(super) mod npz;
mod reader;

//! Dense linear algebra: products, the QR decomposition and powers of symmetric matrices.
//!
//! Everything is single-threaded and deterministic, and works in the buffers of a `Scratch`.

mod block_gram_schmidt;
mod columns;
mod diagonal;
mod eigen;
mod gram_schmidt;
mod householder;
mod implicit_ql;
mod matrix_power;
mod matrix_vector;
mod normalize;
mod padded;
mod padded_product;
mod panels;
mod precision;
mod product;
mod qr;
mod quadrature;
mod reduction;
mod refine_basis;
mod resolvent;
mod secular;
mod strip_products;
mod strips;
mod tridiagonal;

pub(crate) use diagonal::fill_diagonal_matrix;
pub(crate) use matrix_power::{compute_power, reserve_power_scratch};
pub(crate) use padded::PaddedLayout;
pub(crate) use product::{compute_gram, compute_product, reserve_gram_scratch};
pub(crate) use refine_basis::{refine_basis, reserve_basis_scratch};

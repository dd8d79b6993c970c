//! Prints the GFLOP/s of a dense layer's three products beside those of faer, on one thread.
//!
//! Usage: `cargo bench -p optforge-kernels --bench matmul [-- OUTPUTSxINPUTSxBATCH...]`

mod timing;

use faer::{Accum, MatMut, MatRef, Par};
use ndarray::ArrayView2;
use optforge_kernels::{MatmulOptions, Matrix, matmul};
use timing::measure_minimums;

const DEFAULT_LAYERS: [&str; 9] = [
    "32x64x32",
    "64x64x64",
    "10x64x64",
    "256x64x128",
    "64x256x128",
    "576x144x128",
    "144x576x128",
    "256x784x128",
    "4096x64x128",
];

fn create_matrix(row_count: usize, column_count: usize) -> Matrix {
    let mut matrix = Matrix::zeros(row_count, column_count);
    matrix.fill(0.5);
    matrix
}

fn convert_view(view: ArrayView2<'_, f32>) -> MatRef<'_, f32> {
    let (row_count, column_count) = view.dim();
    let elements = view.to_slice_memory_order().expect("it is contiguous");
    if view.is_standard_layout() {
        MatRef::from_row_major_slice(elements, row_count, column_count)
    } else {
        MatRef::from_column_major_slice(elements, row_count, column_count)
    }
}

/// Formats the GFLOP/s of `a b` in optforge and in faer.
fn compare_product(a: ArrayView2<f32>, b: ArrayView2<f32>) -> String {
    let mut result = create_matrix(a.nrows(), b.ncols());
    let mut faer_result = result.clone();
    let seconds = measure_minimums([
        Box::new(|| matmul(result.view_mut(), a, b, MatmulOptions::default())),
        Box::new(|| {
            let result = MatMut::from_row_major_slice_mut(&mut faer_result, a.nrows(), b.ncols());
            let [a, b] = [a.view(), b.view()].map(convert_view);
            faer::linalg::matmul::matmul(result, Accum::Replace, a, b, 1.0, Par::Seq)
        }),
    ]);
    let [ours, faer] = seconds.map(|seconds| (2 * a.len() * b.ncols()) as f64 / seconds / 1e9);
    format!("{ours:.0} / {faer:.0}")
}

fn main() {
    let mut layers: Vec<String> = std::env::args().skip(1).collect();
    layers.retain(|argument| argument != "--bench");
    if layers.is_empty() {
        layers = DEFAULT_LAYERS.map(String::from).into();
    }
    println!("| layer | output | weight gradient | input gradient |\n|---|---|---|---|");
    for layer in layers {
        let sizes: Result<Vec<usize>, _> = layer.split('x').map(str::parse).collect();
        let Ok(&[output_count, input_count, batch_size]) = sizes.as_deref() else {
            panic!("expected OUTPUTSxINPUTSxBATCH, such as 64x64x64, got `{layer}`");
        };
        let weight = create_matrix(output_count, input_count);
        let input = create_matrix(input_count, batch_size);
        let output_gradient = create_matrix(output_count, batch_size);
        println!(
            "| {layer} | {} | {} | {} |",
            compare_product(weight.view(), input.view()),
            compare_product(output_gradient.view(), input.view().t()),
            compare_product(weight.view().t(), output_gradient.view()),
        );
    }
}

//! Input files that the tests of several commands use.

use crate::sandbox::Sandbox;
use ndarray::{Array1, Array2};
use proxy_tasks::rng::create_rng;
use rand::RngExt;

/// Writes an NPZ file with the arrays `x` and `y`.
pub fn write_npz(sandbox: &Sandbox, name: &str, x: &Array2<f32>, y: &Array1<f32>) {
    let file = std::fs::File::create(sandbox.get_path(name)).unwrap();
    let mut writer = ndarray_npy::NpzWriter::new(file);
    writer.add_array("x", x).unwrap();
    writer.add_array("y", y).unwrap();
    writer.finish().unwrap();
}

/// Writes an NPZ file whose targets are linear in the features. The first has the factor `slope`.
pub fn write_regression_data(sandbox: &Sandbox, name: &str, slope: f32) {
    let x = Array2::from_shape_fn((300, 3), |(row, column)| {
        ((row * (column + 2) * 37) % 101) as f32
    });
    let y = x
        .rows()
        .into_iter()
        .map(|row| slope * row[0] - 0.37 * row[1])
        .collect();
    write_npz(sandbox, name, &x, &y);
}

/// Writes the built-in AdamW, with the literal `step_size` in place of its own.
pub fn write_adamw(sandbox: &Sandbox, name: &str, step_size: &str) {
    let source = dsl::builtin::get_source("adamw").unwrap();
    assert!(source.contains("step_size = 1e-3"), "{source}");
    sandbox.write_file(name, source.replace("1e-3", step_size));
}

/// Returns a CSV file whose classes have their means `separation` apart in every feature, with
/// noise from -1 to 1. At a `separation` of 0 the labels are random.
pub fn generate_table(row_count: usize, class_count: usize, separation: f64) -> String {
    let mut rng = create_rng("table", &[row_count as u64]);
    let mut table = String::from("a,b,c,d,label\n");
    for _ in 0..row_count {
        let class = rng.random_range(0..class_count);
        for _ in 0..4 {
            let value = class as f64 * separation + rng.random_range(-1.0..1.0);
            table += &format!("{value:.4},");
        }
        table += &format!("class {class}\n");
    }
    table
}

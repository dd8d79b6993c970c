//! A small model with all four roles, and a driver that runs a compiled program on it.

use crate::helpers::create_rng;
use optforge_dsl::{Graph, Layout, Optimizer, Program, TensorRole, TensorSpec};
use rand::RngExt;

pub const TENSORS: [TensorSpec; 5] = [
    create_tensor(9, 15, TensorRole::Matrix),
    create_tensor(9, 1, TensorRole::Vector),
    create_tensor(4, 3, TensorRole::Output),
    create_tensor(7, 2, TensorRole::Embedding),
    create_tensor(5, 5, TensorRole::Matrix),
];
/// The value of `lr` in each step.
pub const SCHEDULE: [f32; 4] = [0.5, 1.0, 0.7, 0.1];
/// A prefix of the updates with this length lies within the first step.
pub const FIRST_STEP_PREFIX_LENGTH: usize = 170;

/// The elements of each tensor.
pub type Elements = Vec<Vec<f32>>;

pub const fn create_tensor(row_count: usize, column_count: usize, role: TensorRole) -> TensorSpec {
    TensorSpec {
        row_count,
        column_count,
        role,
    }
}

pub fn create_layout(tensors: &[TensorSpec]) -> Layout {
    let mut layout = Layout::default();
    for (index, &tensor) in tensors.iter().enumerate() {
        layout.push(format!("tensor {index}"), tensor);
    }
    layout
}

pub fn generate_initial_weights() -> Elements {
    generate_random_elements(0)
}

/// Returns random gradients in which the first element of each tensor is 0.
pub fn generate_gradients(step_number: u64) -> Elements {
    let mut gradients = generate_random_elements(step_number);
    gradients.iter_mut().for_each(|tensor| tensor[0] = 0.0);
    gradients
}

fn generate_random_elements(seed: u64) -> Elements {
    let mut rng = create_rng(seed);
    let generate_tensor = |spec: &TensorSpec| {
        let indices = 0..spec.shape().element_count();
        indices.map(|_| rng.random_range(-0.9..0.9)).collect()
    };
    TENSORS.iter().map(generate_tensor).collect()
}

/// Iterates over the bits of `values`, with one representation for all NaNs.
pub fn to_canonical_bits(values: &[f32]) -> impl Iterator<Item = u32> {
    values
        .iter()
        .map(|&value| if value.is_nan() { f32::NAN } else { value }.to_bits())
}

/// Returns the canonical bits of the update and the evaluation weights of each step, computed by a
/// recording [`Optimizer`]. Asserts that an optimizer that does not record reaches the same weights.
pub fn compute_compiled_updates(program: &Program) -> Vec<u32> {
    let graph = Graph::new(program);
    let step_count = SCHEDULE.len() as u64;
    let mut recording = Optimizer::new_recording(&graph, create_layout(&TENSORS), step_count);
    let mut non_recording = Optimizer::new(&graph, create_layout(&TENSORS), step_count);
    for (tensor, weights) in generate_initial_weights().iter().enumerate() {
        recording.weights_mut()[tensor].copy_from_slice(weights);
        non_recording.weights_mut()[tensor].copy_from_slice(weights);
    }
    let mut bits = Vec::new();
    for (step_number, lr) in (1..).zip(SCHEDULE) {
        for optimizer in [&mut recording, &mut non_recording] {
            for (tensor, gradients) in generate_gradients(step_number).iter().enumerate() {
                optimizer.weights_and_gradients().1[tensor].copy_from_slice(gradients);
            }
            optimizer.step(lr);
            let weights = optimizer.weights_mut();
            let expected = (0..TENSORS.len())
                .all(|tensor| weights[tensor].iter().all(|weight| weight.is_finite()));
            assert_eq!(optimizer.are_weights_finite(), expected);
        }
        for tensor in 0..TENSORS.len() {
            bits.extend(to_canonical_bits(&recording.last_update()[tensor]));
            let expected = &recording.weights_mut()[tensor];
            let actual = &non_recording.weights_mut()[tensor];
            assert!(
                to_canonical_bits(actual).eq(to_canonical_bits(expected)),
                "{program}"
            );
        }
        for tensor in 0..TENSORS.len() {
            bits.extend(to_canonical_bits(
                &non_recording.evaluation_weights()[tensor],
            ));
        }
    }
    bits
}

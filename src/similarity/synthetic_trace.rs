//! Tiny tensors with gradients on which different optimizers behave differently.

use super::gradient_trace::{GradientTrace, RecordedStep, RecordedTensor};
use dsl::{Layout, TensorRole, TensorSpec};
use proxy_tasks::rng::create_rng;
use rand::RngExt;
use std::sync::LazyLock;

/// The weights move by this multiple of the gradient, about as far as an optimizer moves them.
const DESCENT_RATE: f32 = 0.01;

pub(super) static SYNTHETIC_TRACE: LazyLock<GradientTrace> =
    LazyLock::new(|| generate_trace(48, 4, 1.0));
/// These show what a program does only late in a run, on larger tensors, or at a lower schedule value.
pub(super) static CONFIRMATION_TRACES: LazyLock<[GradientTrace; 3]> = LazyLock::new(|| {
    [
        generate_trace(48, 4, 0.3),
        generate_trace(12, 48, 1.0),
        generate_trace(1200, 4, 1.0),
    ]
});

/// Each entry's gradient has its own magnitude, a lasting mean, a drifting part and noise. The whole
/// gradient also grows and shrinks over time. A matrix is square, so that its Gram matrices have full
/// rank from the first step.
fn generate_trace(step_count: usize, side: usize, schedule_value: f32) -> GradientTrace {
    let rng = &mut create_rng("synthetic trace", &[]);
    let mut layout = Layout::default();
    let mut steps = vec![
        RecordedStep {
            schedule_value,
            tensors: Vec::new()
        };
        step_count
    ];
    for (index, role) in [TensorRole::Matrix]
        .into_iter()
        .chain(TensorRole::ALL)
        .enumerate()
    {
        let column_count = if role == TensorRole::Vector { 1 } else { side };
        layout.push(
            format!("tensor {index}"),
            TensorSpec {
                row_count: side,
                column_count,
                role,
            },
        );
        let mut draw_values = |scale: f32| {
            Vec::from_iter((0..side * column_count).map(|_| scale * rng.random_range(-1.0..1.0)))
        };
        let mut weights = draw_values(0.2 * (1 + index) as f32);
        let log_magnitudes = draw_values(1.0);
        let means = draw_values(0.4);
        let mut drifts = draw_values(0.5);
        for (step_index, step) in steps.iter_mut().enumerate() {
            let amplitude = 0.3 * libm::expf(libm::sinf(0.25 * step_index as f32 + index as f32));
            let [innovations, mut gradients] = [0.3, 0.8].map(&mut draw_values);
            for (entry, gradient) in gradients.iter_mut().enumerate() {
                drifts[entry] = 0.9 * drifts[entry] + innovations[entry];
                *gradient += means[entry] + drifts[entry];
                *gradient *= amplitude * libm::expf(log_magnitudes[entry]);
            }
            step.tensors.push(RecordedTensor {
                weights: weights.clone(),
                gradients: gradients.clone(),
            });
            for (weight, gradient) in weights.iter_mut().zip(gradients) {
                *weight -= DESCENT_RATE * gradient;
            }
        }
    }
    GradientTrace { layout, steps }
}

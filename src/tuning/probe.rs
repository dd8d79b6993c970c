//! Runs a program on synthetic tensors, to find out how a constant acts on its update.

use dsl::{
    Constant, Graph, Layout, Optimizer, Program, STEP_SIZE, TensorRole, TensorSpec, WEIGHT_DECAY,
};
use proxy_tasks::rng::create_rng;
use rand::RngExt;

const STEP_COUNT: u64 = 32;
/// The factor by which a constant is changed. A threshold or a step count that acts like a factor
/// near its value no longer does so at this distance.
const PROBE_FACTOR: f32 = 64.0;
/// The relative error within which two updates are proportional.
const TOLERANCE: f64 = 1e-4;
/// Two matrices of different shapes tell a factor for the role from one that depends on the shape.
const TENSORS: [(TensorRole, usize, usize); 5] = [
    (TensorRole::Matrix, 4, 6),
    (TensorRole::Matrix, 7, 3),
    (TensorRole::Embedding, 4, 5),
    (TensorRole::Output, 3, 4),
    (TensorRole::Vector, 4, 1),
];

/// For each role, the updates of all steps.
type Updates = [Vec<f64>; TensorRole::ALL.len()];

/// The weights and the gradients are random, and do not depend on the updates.
fn record_updates(program: &Program) -> Updates {
    let mut layout = Layout::default();
    for (role, row_count, column_count) in TENSORS {
        layout.push(
            String::new(),
            TensorSpec {
                row_count,
                column_count,
                role,
            },
        );
    }
    let mut optimizer = Optimizer::new_recording(&Graph::new(program), layout, STEP_COUNT);
    let mut rng = create_rng("probe", &[]);
    let mut updates = Updates::default();
    for step_index in 0..STEP_COUNT {
        let gradient_scale = [0.001, 0.01, 0.1, 0.003][step_index as usize % 4];
        for index in 0..TENSORS.len() {
            optimizer.weights_mut()[index].fill_with(|| rng.random_range(-0.3..0.3));
            let (_, mut gradients) = optimizer.weights_and_gradients();
            gradients[index].fill_with(|| gradient_scale * rng.random_range(-1.0..1.0));
        }
        optimizer.step(1.0 - step_index as f32 / STEP_COUNT as f32);
        for (index, (role, ..)) in TENSORS.into_iter().enumerate() {
            let update = &optimizer.last_update()[index];
            updates[role as usize].extend(update.iter().copied().map(f64::from));
        }
    }
    updates
}

/// Returns a copy with the constant `name` set, if `program` has it and it is not frozen.
pub(super) fn replace_constant(program: &Program, name: &str, value: f32) -> Program {
    let mut changed = program.clone();
    if let Some(constant) = program.find_constant(name) {
        dsl::transform::tune_constant(&mut changed, &constant, value);
    }
    changed
}

fn compute_dot(a: &[f64], b: &[f64]) -> f64 {
    std::iter::zip(a, b).map(|(a, b)| a * b).sum()
}

/// Returns the root mean square of the updates of hidden matrices.
pub(super) fn measure_update_rms(program: &Program) -> f64 {
    let updates = &record_updates(program)[TensorRole::Matrix as usize];
    (compute_dot(updates, updates) / updates.len() as f64).sqrt()
}

/// Returns the factor that turns `original` into `changed`, if there is one.
fn find_factor(original: &[f64], changed: &[f64]) -> Option<f64> {
    let factor = compute_dot(original, changed) / compute_dot(original, original);
    let errors = std::iter::zip(original, changed).map(|(a, b)| (factor * a - b).powi(2));
    (errors.sum::<f64>() <= TOLERANCE.powi(2) * compute_dot(changed, changed)).then_some(factor)
}

/// If `constant` only rescales the update of some roles, as their step sizes do, returns the power
/// with which it does so.
pub(super) fn find_role_scale_exponent(program: &Program, constant: &Constant) -> Option<f64> {
    let mut program = replace_constant(program, WEIGHT_DECAY, 0.0);
    let original = record_updates(&program);
    let mut measure_exponent = |factor: f32| {
        program.set_constant(
            constant,
            (constant.value * factor).clamp(f32::MIN, f32::MAX),
        );
        let exponents: Option<Vec<f64>> = std::iter::zip(&original, record_updates(&program))
            .map(|(original, changed)| Some(find_factor(original, &changed)?.log(factor.into())))
            .collect();
        // Rounding makes the exponent equal on every instruction set.
        let mut rounded = exponents?
            .into_iter()
            .map(|exponent| (4.0 * exponent).round() / 4.0);
        rounded.find(|exponent| exponent.abs() > 0.0)
    };
    let exponent = measure_exponent(PROBE_FACTOR)?;
    (measure_exponent(1.0 / PROBE_FACTOR)? == exponent).then_some(exponent)
}

/// Whether the term of the weight decay does not depend on the step size.
pub(super) fn is_decay_independent_of_step_size(program: &Program) -> bool {
    let [smaller, larger] = [1e-3, 4e-3].map(|step_size| {
        let program = replace_constant(program, STEP_SIZE, step_size);
        let [without, with] = [0.0, 0.5]
            .map(|decay| record_updates(&replace_constant(&program, WEIGHT_DECAY, decay)).concat());
        std::iter::zip(with, without)
            .map(|(a, b)| a - b)
            .collect::<Vec<f64>>()
    });
    find_factor(&smaller, &larger).is_some_and(|factor| factor < 2.0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program_text::get_builtin;

    fn parse_body(body: &str) -> Program {
        dsl::parse(&format!(
            "def train(w, g, v, lr):\n{body}\nreturn update, v"
        ))
        .unwrap()
    }

    fn list_role_scales(program: &Program) -> Vec<String> {
        let constants = program.constants().into_iter();
        constants
            .filter(|constant| find_role_scale_exponent(program, constant) == Some(1.0))
            .filter_map(|constant| constant.name)
            .collect()
    }

    #[test]
    fn only_factors_on_whole_roles_are_role_scales() {
        for name in ["muon", "soap", "kl_shampoo"] {
            assert_eq!(
                list_role_scales(&get_builtin(name)),
                [STEP_SIZE, "matrix_scale"]
            );
        }
        for body in [
            "c = 1000\nupdate = g * minimum(step() / c, 1)",
            "c = 0.001\nupdate = clip_by_global_norm(g, c)",
            "c = 0.1\nupdate = g / fan_in() ** c",
            "c = 0.001\nv = interpolate(v, square(g), c)\nupdate = g / sqrt(v)",
        ] {
            let program = parse_body(body);
            assert_eq!(
                find_role_scale_exponent(&program, &program.find_constant("c").unwrap()),
                None,
                "{body}"
            );
        }
    }

    #[test]
    fn decay_is_independent_only_outside_the_step_size() {
        for name in ["adamw", "lamb", "schedule_free", "prodigy"] {
            assert!(
                !is_decay_independent_of_step_size(&get_builtin(name)),
                "{name}"
            );
        }
        assert!(is_decay_independent_of_step_size(&parse_body(
            "step_size = 0.1\nweight_decay = 0.01\nupdate = lr * (step_size * g + weight_decay * w)"
        )));
    }
}

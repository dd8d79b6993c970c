//! Gives a program the size of update that another has, for each role.

use super::gradient_trace::{COMPARISON_TRACE, compute_dot};
use dsl::transform::{
    TrainingOption, ensure_weight_decay, remove_warmup_and_clipping, set_training_options,
};
use dsl::{
    Graph, PerRole, Program, STEP_SIZE, TensorRole, WEIGHT_DECAY, round_to_significant_digits,
};

/// Two norms count as equal if the log of their ratio is below this.
const LOG_NORM_TOLERANCE: f64 = 0.1;

fn measure_norms(program: &Program) -> PerRole<f64> {
    let mut program = ensure_weight_decay(&remove_warmup_and_clipping(program));
    scale_constant(&mut program, WEIGHT_DECAY, 0.0);
    let updates = COMPARISON_TRACE.compute_updates(&Graph::new(&program), 1);
    PerRole::from_fn(|role| {
        let squares = updates
            .iter()
            .map(|update| compute_dot(&update[role], &update[role]));
        squares.sum::<f64>().sqrt()
    })
}

fn scale_value(value: f32, factor: f64) -> f32 {
    (round_to_significant_digits(f64::from(value) * factor, 3) as f32).clamp(f32::MIN, f32::MAX)
}

fn scale_constant(program: &mut Program, name: &str, factor: f64) {
    if let Some(constant) = program.find_constant(name) {
        program.set_constant(&constant, scale_value(constant.value, factor));
    }
}

/// Returns `program` with step sizes that give its update the norms of `reference` on recorded
/// gradients. The weights shrink as before.
pub fn match_update_norms(program: &Program, reference: &Program) -> Program {
    let [own_norms, reference_norms] = [program, reference].map(measure_norms);
    let ratios = PerRole::from_fn(|role| {
        let ratio = reference_norms[role] / own_norms[role];
        if ratio.is_normal() && ratio.ln().abs() > LOG_NORM_TOLERANCE {
            ratio
        } else {
            1.0
        }
    });
    if ratios.values().all(|&ratio| ratio == 1.0) {
        return program.clone();
    }
    let mut matched = ensure_weight_decay(program);
    let matrix_ratio = ratios[TensorRole::Matrix];
    scale_constant(&mut matched, STEP_SIZE, matrix_ratio);
    scale_constant(&mut matched, WEIGHT_DECAY, matrix_ratio.recip());
    let mut options = Vec::new();
    for role in TrainingOption::FACTOR_ROLES {
        let ratio = ratios[role] / matrix_ratio;
        for (option, factor) in [
            (TrainingOption::StepFactor(role), ratio),
            (TrainingOption::DecayFactor(role), ratio.recip()),
        ] {
            options.push((option, scale_value(option.get_value(&matched), factor)));
        }
    }
    set_training_options(&matched, &options).unwrap_or(matched)
}

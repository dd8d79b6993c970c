//! Removes the effect of any earlier tuning of a program's step sizes, weight decays and options.

use super::probe::{measure_update_rms, replace_constant};
use dsl::transform::{
    TrainingOption, ensure_weight_decay, has_internal_step_size, remove_warmup_and_clipping,
};
use dsl::{Program, STEP_SIZE, WEIGHT_DECAY, round_to_significant_digits};

/// The size of the update on the probe's tensors that AdamW has with a step size near 0.01.
const UPDATE_RMS: f64 = 2.7e-3;

/// Returns `program` without weight decay, with neutral training options, and with a step size
/// that gives its update a standard size. A step size that acts inside the program is
/// kept, because the update need not be proportional to it.
pub fn reset_rates(program: &Program) -> Program {
    let program = ensure_weight_decay(&remove_warmup_and_clipping(program));
    let mut program = replace_constant(&program, WEIGHT_DECAY, 0.0);
    for option in TrainingOption::list_role_factors().chain([TrainingOption::SchedulePower]) {
        program = replace_constant(&program, &option.format_name(), option.get_neutral_value());
    }
    if has_internal_step_size(&program) {
        return program;
    }
    let step_size = program
        .find_constant(STEP_SIZE)
        .expect("the step size has been named")
        .value;
    // The probe is shorter than a warm-up that is part of the method.
    let probed = replace_constant(&program, &TrainingOption::WarmupSteps.format_name(), 1.0);
    let exact = UPDATE_RMS / measure_update_rms(&replace_constant(&probed, STEP_SIZE, 1.0));
    // A grid with factors of √10 makes the result independent of rounding.
    let exponent = (2.0 * exact.log10()).round() / 2.0;
    if !(-12.0..12.0).contains(&exponent) {
        return program;
    }
    let rounded = round_to_significant_digits(10f64.powf(exponent), 3) as f32;
    replace_constant(&program, STEP_SIZE, rounded.copysign(step_size))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::program_text::get_builtin;

    #[test]
    fn tuned_warmup_and_clipping_are_removed_and_other_forms_stay() {
        let compute_hash = |program: &Program| dsl::Graph::new(&reset_rates(program)).hash();
        let options = [
            (TrainingOption::WarmupSteps, 30.0),
            (TrainingOption::MaxNorm, 2.0),
        ];
        for name in dsl::builtin::names() {
            let program = ensure_weight_decay(&get_builtin(name));
            let tuned = dsl::transform::set_training_options(&program, &options).unwrap();

            assert_eq!(compute_hash(&tuned), compute_hash(&program), "{name}");
        }
        let source =
            "def train(w, g, v, lr):\nmax_norm = 2\nreturn g + clip_by_global_norm(g, max_norm), v";
        assert!(
            reset_rates(&dsl::parse(source).unwrap())
                .find_constant(dsl::MAX_NORM)
                .is_some()
        );
    }

    #[test]
    fn written_step_size_and_weight_decay_do_not_matter() {
        for (name, expected) in [
            ("adamw", 0.01),
            ("muon", 0.0316),
            ("lion", 0.00316),
            ("prodigy", 1.0),
        ] {
            let program = get_builtin(name);
            let mut mistuned = replace_constant(&program, WEIGHT_DECAY, 7.0);
            if name != "prodigy" {
                mistuned = replace_constant(&mistuned, STEP_SIZE, 3e-7);
            }
            assert_eq!(reset_rates(&mistuned), reset_rates(&program));
            assert_eq!(
                reset_rates(&program)
                    .find_constant(STEP_SIZE)
                    .unwrap()
                    .value,
                expected,
                "{name}"
            );
        }
    }
}

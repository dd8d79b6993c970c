//! Decides whether a program is a built-in with other constants, however it is written.

use super::constant_fit::{ConstantFit, EXACT_ERROR, FitTarget};
use super::synthetic_trace::{CONFIRMATION_TRACES, SYNTHETIC_TRACE};
use crate::execution::map_concurrently;
use crate::program_text::get_builtin;
use dsl::transform::{get_weight_decay, prune, remove_warmup_and_clipping};
use dsl::{Program, TensorRole, builtin};
use serde::Serialize;

/// A built-in matches if its updates have at most this relative error.
const MAX_ERROR: f64 = 3e-3;
/// The limit on the other traces, where small errors in the fitted constants add up.
const MAX_CONFIRMATION_ERROR: f64 = 0.02;
/// Matches are tied if their errors are within this factor of the lowest.
const TIE_FACTOR: f64 = 3.0;
/// The numbers of built-ins that continue after their first fit, and after the guesses.
const SURVIVOR_COUNTS: [usize; 2] = [12, 4];
/// After the guesses, a built-in with a larger error is not refined.
const MAX_REFINED_ERROR: f64 = 0.25;
const MATRIX_ROLE: &[TensorRole] = &[TensorRole::Matrix];

/// A built-in that has a program's updates, up to a step size and a weight decay for each role, the
/// schedule's shape and gradient clipping.
#[derive(Clone, Debug, Serialize)]
pub struct Recognition {
    /// The built-in's name.
    pub name: &'static str,
    /// If this is false, they match only on hidden matrices.
    #[serde(rename = "everywhere")]
    pub is_everywhere: bool,
    /// The built-in with the constants that match.
    #[serde(skip)]
    pub program: Program,
}

/// Applies `improve` to the `count` best of `fits`, and drops the others.
fn improve_best<'a>(
    mut fits: Vec<ConstantFit<'a>>,
    count: usize,
    improve: fn(&mut ConstantFit<'a>),
) -> Vec<ConstantFit<'a>> {
    fits.sort_by(|a, b| a.error.total_cmp(&b.error));
    fits.truncate(count);
    let improve_copy = |fit: &ConstantFit<'a>| {
        let mut fit = fit.clone();
        improve(&mut fit);
        Ok(fit)
    };
    map_concurrently(&fits, improve_copy).expect("no fit fails")
}

fn refine_if_near(fit: &mut ConstantFit) {
    if fit.error < MAX_REFINED_ERROR {
        fit.try_guess_pairs();
        fit.try_guesses();
        fit.refine_constants();
    }
}

/// Returns the simplest of the best matches, because a built-in can contain another: Lion with
/// equal rates is Signum. Adam and AdamW differ only in whether they have a weight decay.
fn select_match<'a, 'b>(
    fits: &'a [ConstantFit<'b>],
    program: &Program,
) -> Option<&'a ConstantFit<'b>> {
    let min_error = fits
        .iter()
        .map(|fit| fit.error)
        .fold(f64::INFINITY, f64::min);
    let max_error = (TIE_FACTOR * min_error).clamp(EXACT_ERROR, MAX_ERROR);
    fits.iter()
        .filter(|fit| fit.error <= max_error)
        .min_by_key(|fit| {
            let builtin = get_builtin(fit.name);
            let has_decay = get_weight_decay(&builtin).is_some();
            (
                builtin.call_count() - 2 * usize::from(has_decay),
                builtin.constants().len() - usize::from(has_decay),
                has_decay != get_weight_decay(program).is_some(),
            )
        })
}

/// Whether `fit` also has the updates of `program` on each of [`CONFIRMATION_TRACES`].
fn is_confirmed(fit: &ConstantFit, program: &Program, roles: &[TensorRole]) -> bool {
    // A period can be longer than every trace.
    let has_period = |program: &Program| {
        program
            .functions()
            .any(|function| function.name == "if_every")
    };
    if has_period(&prune(program)) && !has_period(&fit.program) {
        return false;
    }
    CONFIRMATION_TRACES.iter().all(|trace| {
        let target = FitTarget::new(program, trace);
        let mut fit = ConstantFit::new(fit.name, fit.program.clone(), &target, roles);
        if fit.error > MAX_CONFIRMATION_ERROR {
            fit.try_guesses();
        }
        fit.error <= MAX_CONFIRMATION_ERROR
    })
}

/// Returns the built-in that `program` is, at least on hidden matrices, if there is one.
pub fn recognize_builtin(program: &Program) -> Option<Recognition> {
    let program = &remove_warmup_and_clipping(&program.without_frozen_marks());
    let target = FitTarget::new(program, &SYNTHETIC_TRACE);
    let mut fits = Vec::new();
    for name in builtin::names() {
        let builtin = get_builtin(name);
        if builtin.evaluation_result().is_some() == program.evaluation_result().is_some() {
            let mut fit = ConstantFit::new(name, builtin, &target, MATRIX_ROLE);
            fit.adopt_named_constants(program);
            fit.adopt_constants_in_order(program);
            fits.push(fit);
        }
    }
    let fits = improve_best(fits, SURVIVOR_COUNTS[0], ConstantFit::try_guesses);
    let fits = improve_best(fits, SURVIVOR_COUNTS[1], refine_if_near);
    let best = select_match(&fits, program)?;
    let mut whole = ConstantFit::new(best.name, best.program.clone(), &target, &TensorRole::ALL);
    whole.try_guesses();
    refine_if_near(&mut whole);
    let is_everywhere = whole.error <= MAX_ERROR && is_confirmed(&whole, program, &TensorRole::ALL);
    if !is_everywhere && !is_confirmed(best, program, MATRIX_ROLE) {
        return None;
    }
    Some(Recognition {
        name: best.name,
        is_everywhere,
        program: if is_everywhere {
            whole.program
        } else {
            best.program.clone()
        },
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use dsl::syntax::format_code;
    use dsl::transform::{TrainingOption, ensure_weight_decay, set_training_options};

    fn recognize_name(program: &Program) -> Option<(&'static str, bool)> {
        recognize_builtin(program).map(|recognition| (recognition.name, recognition.is_everywhere))
    }

    /// Multiplies the constants by different factors, but keeps each fraction below 1.
    fn change_constants(mut program: Program, factors: &[f32]) -> Program {
        let named = program
            .constants()
            .into_iter()
            .filter(|constant| constant.name.is_some());
        for (constant, factor) in named.zip(factors.iter().cycle()) {
            program.set_constant(&constant, constant.value * factor);
        }
        program
    }

    /// Renames every variable, and rewrites calls in longer forms.
    fn disguise_program(program: &Program) -> Program {
        let source = format_code(program);
        let names = program.names();
        let rename_word = |word: &str| {
            let name = word.trim_end_matches(|character: char| !character.is_alphanumeric());
            match names.iter().position(|own| own == name) {
                Some(index) if !name.is_empty() && name != "step_size" => {
                    word.replacen(name, &format!("x{index}"), 1)
                }
                _ => word.into(),
            }
        };
        let words = source
            .split_inclusive(|character: char| !character.is_alphanumeric() && character != '_');
        let source = String::from_iter(words.map(rename_word))
            .replacen(
                ":\n",
                ":\n unused = exp(x0) * 0.37\n x1 = x1 * 3 - 2 * x1\n",
                1,
            )
            .replace("square(x1)", "(x1 * x1)")
            .replace("sign(", "sign(0.7 * ");
        dsl::parse(&source).unwrap()
    }

    #[test]
    fn every_builtin_is_recognized_as_itself_with_other_constants_and_in_disguise() {
        let mut failures = Vec::new();
        for name in builtin::names() {
            for factors in [&[1.0][..], &[2.3, 0.6, 1.7], &[0.45, 2.9]] {
                let changed = change_constants(get_builtin(name), factors);
                for program in [disguise_program(&changed), changed] {
                    let result = recognize_name(&program);
                    if result != Some((name, true)) {
                        failures.push(format!("{name} with {factors:?}: {result:?}"));
                    }
                }
            }
        }
        assert!(failures.is_empty(), "{failures:#?}");
    }

    #[test]
    fn tuning_options_do_not_hide_a_builtin() {
        let options = [
            (TrainingOption::StepFactor(TensorRole::Vector), 3.0),
            (TrainingOption::WarmupSteps, 20.0),
            (TrainingOption::SchedulePower, 0.7),
            (TrainingOption::MaxNorm, 0.5),
        ];
        for name in ["adagrad", "lion", "muon", "momentum"] {
            let tuned =
                set_training_options(&ensure_weight_decay(&get_builtin(name)), &options).unwrap();
            assert_eq!(recognize_name(&tuned), Some((name, true)));
        }
    }

    #[test]
    fn rewritten_builtins_are_recognized_and_other_optimizers_are_not() {
        for (body, expected) in [
            (
                "c = 0.87 * m + 0.13 * g; m = 0.97 * m + 0.03 * g; u = c / abs(c)",
                Some(("lion", true)),
            ),
            (
                "c = m * 4 + g; m = 0.9 * m + g; u = sign(c)",
                Some(("lion", true)),
            ),
            (
                "v = v + g * g; u = g / (v + 1e-10) ** 0.5",
                Some(("adagrad", true)),
            ),
            (
                "m = 0.8 * m + g; u = if_matrix(sign(m), m)",
                Some(("signum", false)),
            ),
            ("m = 0.9 * m + g; u = tanh(m)", None),
            ("m = 0.9 * m + g; u = m / sqrt(m)", None),
            (
                "v = maximum(0.9 * v, abs(g)); m = interpolate(m, g, 0.1); u = m / v",
                None,
            ),
            ("v = interpolate(v, abs(g), 0.01); u = g / v", None),
            ("m = 0.9 * m + g; u = interpolate(m, sign(m), lr)", None),
            ("m = interpolate(m, g, 0.1 * lr); u = sign(m)", None),
            (
                "m = 0.9 * m + g; u = interpolate(sign(m), m, maximum(sign(step() - 500), 0))",
                None,
            ),
            ("m = 0.9 * m + g; u = if_every(5000, g, sign(m))", None),
            (
                "m = interpolate(m, g, 0.1); u = m * minimum(1, 3 / norm(m))",
                None,
            ),
            ("u = -g", None),
            ("u = 0 * g", None),
        ] {
            let program = dsl::parse(&format!(
                "def train(w, g, m, v, lr): {body}; return u * lr, m, v"
            ))
            .unwrap();
            assert_eq!(recognize_name(&program), expected, "{body}");
        }
    }
}

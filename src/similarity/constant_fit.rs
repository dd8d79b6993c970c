//! Fits the constants of a built-in program to the updates of another program.

use super::gradient_trace::{GradientTrace, Update, compute_dot};
use crate::program_text::get_builtin;
use dsl::transform::has_internal_step_size;
use dsl::{Constant, Graph, Program, STEP_SIZE, TensorRole};

/// An error below this is rounding.
pub(super) const EXACT_ERROR: f64 = 2e-5;
/// A smaller constant only prevents a division by 0.
const MIN_FITTED_MAGNITUDE: f32 = 1e-10;
const MAX_GUESS_COUNT: usize = 24;
/// In a pair of guesses, each is within this factor of the built-in's own value.
const MAX_PAIR_RATIO: f32 = 10.0;
const MAX_PAIR_COUNT: usize = 600;
const MAX_REFINEMENT_ROUND_COUNT: usize = 40;
const MIN_LOG_STRIDE: f32 = 1e-3;

/// The updates to fit. A step size and a weight decay for each role are free.
pub(super) struct FitTarget {
    trace: &'static GradientTrace,
    /// Without their component along `weights`.
    updates: Update,
    weights: Update,
    /// The magnitudes of the program's constants, and their complements.
    guesses: Vec<f32>,
}

impl FitTarget {
    pub fn new(program: &Program, trace: &'static GradientTrace) -> FitTarget {
        let identity = dsl::parse("def train(w, g, lr): return w").expect("the source is valid");
        let mut guesses: Vec<f32> = Vec::new();
        let constants = dsl::transform::prune(program).constants().into_iter();
        for magnitude in constants
            .filter(Constant::is_hyperparameter)
            .map(|constant| constant.value.abs())
        {
            let complement = (0.5..1.0).contains(&magnitude).then_some(1.0 - magnitude);
            for guess in complement.into_iter().chain([magnitude]) {
                if guess >= MIN_FITTED_MAGNITUDE && !guesses.contains(&guess) {
                    guesses.push(guess);
                }
            }
        }
        guesses.truncate(MAX_GUESS_COUNT);
        let mut target = FitTarget {
            trace,
            updates: Update::default(),
            weights: trace.concatenate_updates(&Graph::new(&identity), 1),
            guesses,
        };
        target.updates = target.compute_updates(program);
        target
    }

    fn compute_updates(&self, program: &Program) -> Update {
        let mut updates = self.trace.concatenate_updates(&Graph::new(program), 1);
        for role in TensorRole::ALL {
            let weights = &self.weights[role];
            let decay =
                (compute_dot(&updates[role], weights) / compute_dot(weights, weights)) as f32;
            for (update, weight) in updates[role].iter_mut().zip(weights) {
                *update -= decay * weight;
            }
        }
        updates
    }

    /// Returns the mean over `roles` of the relative error of `program`, at its best positive scale.
    /// It is in the L1 norm, in which a few flipped signs weigh little.
    fn measure_error(&self, program: &Program, roles: &[TensorRole]) -> f64 {
        let updates = self.compute_updates(program);
        let measure_role = |&role: &TensorRole| {
            let (own, target) = (&updates[role], &self.updates[role]);
            let scale = (compute_dot(own, target) / compute_dot(own, own)).max(0.0);
            let errors = std::iter::zip(own, target)
                .map(|(&a, &b)| (scale * f64::from(a) - f64::from(b)).abs());
            errors.sum::<f64>()
                / target
                    .iter()
                    .map(|&value| f64::from(value.abs()))
                    .sum::<f64>()
        };
        let error = roles.iter().map(measure_role).sum::<f64>() / roles.len() as f64;
        if error.is_nan() { f64::INFINITY } else { error }
    }
}

/// A built-in with the best constants so far.
#[derive(Clone)]
pub(super) struct ConstantFit<'a> {
    pub name: &'static str,
    pub program: Program,
    pub error: f64,
    target: &'a FitTarget,
    roles: &'a [TensorRole],
}

impl<'a> ConstantFit<'a> {
    pub fn new(
        name: &'static str,
        program: Program,
        target: &'a FitTarget,
        roles: &'a [TensorRole],
    ) -> Self {
        let error = target.measure_error(&program, roles);
        ConstantFit {
            name,
            program,
            error,
            target,
            roles,
        }
    }

    /// Returns the index among the program's constants of each that may change.
    fn list_fitted_indices(&self) -> Vec<usize> {
        let fits_step_size = has_internal_step_size(&self.program);
        let constants = self.program.constants().into_iter().enumerate();
        let fitted = constants.filter(|(_, constant)| {
            constant
                .name
                .as_ref()
                .is_some_and(|name| name != STEP_SIZE || fits_step_size)
                && constant.value.abs() >= MIN_FITTED_MAGNITUDE
        });
        fitted.map(|(index, _)| index).collect()
    }

    /// Keeps a constant's new magnitude if that lowers the error. Returns the change of the error.
    fn try_magnitude(&mut self, index: usize, compute_magnitude: impl Fn(f32) -> f32) -> f64 {
        let constant = &self.program.constants()[index];
        let mut changed = self.program.clone();
        changed.set_constant(
            constant,
            compute_magnitude(constant.value.abs())
                .min(f32::MAX)
                .copysign(constant.value),
        );
        self.try_program(changed)
    }

    /// Keeps `changed` if it lowers the error. Returns the change of the error.
    fn try_program(&mut self, changed: Program) -> f64 {
        let error = self.target.measure_error(&changed, self.roles);
        let change = error - self.error;
        if change < 0.0 {
            self.program = changed;
            self.error = error;
        }
        change
    }

    /// Takes the values that `other` has for constants of the same names, if that lowers the error.
    pub fn adopt_named_constants(&mut self, other: &Program) {
        let mut adopted = self.program.clone();
        for constant in self.program.constants() {
            if let Some(twin) = constant
                .name
                .as_ref()
                .and_then(|name| other.find_constant(name))
            {
                adopted.set_constant(&constant, twin.value);
            }
        }
        self.try_program(adopted);
    }

    /// Takes the values of the named constants of `other` in their order, if that lowers the error.
    pub fn adopt_constants_in_order(&mut self, other: &Program) {
        let [own_constants, other_constants] = [&self.program, other].map(|program| {
            Vec::from_iter(
                program
                    .constants()
                    .into_iter()
                    .filter(|constant| constant.name.is_some()),
            )
        });
        if own_constants.len() == other_constants.len() {
            let mut adopted = self.program.clone();
            for (constant, twin) in std::iter::zip(own_constants, other_constants) {
                adopted.set_constant(&constant, twin.value);
            }
            self.try_program(adopted);
        }
    }

    /// Tries each of the target's constants for each constant.
    pub fn try_guesses(&mut self) {
        for index in self.list_fitted_indices() {
            if self.error < EXACT_ERROR
                || self.try_magnitude(index, |value| 2.0 * value).abs() < 0.01 * EXACT_ERROR
            {
                continue;
            }
            for &guess in &self.target.guesses {
                self.try_magnitude(index, |_| guess);
            }
        }
    }

    /// Tries guesses for two constants at once, because one can compensate for another's wrong value.
    pub fn try_guess_pairs(&mut self) {
        let defaults = get_builtin(self.name).constants();
        let mut assignments = Vec::new();
        for index in self.list_fitted_indices() {
            let default = defaults[index].value;
            let is_near =
                |guess: &&f32| (guess.ln() - default.abs().ln()).abs() <= MAX_PAIR_RATIO.ln();
            let guesses = self.target.guesses.iter().filter(is_near);
            assignments.extend(guesses.map(|guess| (&defaults[index], guess.copysign(default))));
        }
        let pairs = assignments.iter().enumerate().flat_map(|(index, first)| {
            let later = assignments[index..]
                .iter()
                .filter(|second| second.0 != first.0);
            later.map(move |second| [first, second])
        });
        for pair in pairs.take(MAX_PAIR_COUNT) {
            if self.error < EXACT_ERROR {
                return;
            }
            let mut changed = self.program.clone();
            for &(constant, value) in pair {
                changed.set_constant(constant, value);
            }
            self.try_program(changed);
        }
    }

    /// A coordinate search on the logs of the constants. It needs no smooth error, which `sign` lacks.
    pub fn refine_constants(&mut self) {
        let mut strides = Vec::from_iter(
            self.list_fitted_indices()
                .into_iter()
                .map(|index| (index, 0.7f32)),
        );
        for _ in 0..MAX_REFINEMENT_ROUND_COUNT {
            for (index, stride) in &mut strides {
                if self.error < EXACT_ERROR {
                    return;
                }
                let change = self.try_magnitude(*index, |value| value * stride.exp());
                *stride *= match change {
                    _ if change.abs() < 0.01 * EXACT_ERROR => 0.0,
                    ..0.0 => 1.5,
                    _ => -0.55,
                };
            }
            strides.retain(|(_, stride)| stride.abs() >= MIN_LOG_STRIDE);
        }
    }
}

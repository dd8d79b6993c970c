//! The coordinates in which a program is tuned.
//!
//! They are chosen so that the loss is nearly a sum of one term for each, and so that the optimum
//! moves little with the horizon. Each role has its own step size, not a factor on another's.
//! Weight decay is a *shrinkage*: the log of the factor by which it alone shrinks a weight in a run.

use super::hyperparameters::{Hyperparameters, SIGNIFICANT_DIGIT_COUNT};
use super::model::Dimension;
use super::probe::{find_role_scale_exponent, is_decay_independent_of_step_size};
use super::scope::{TaskCapabilities, TuningScope};
use dsl::analysis::{TiedConstant, find_tied_constants, is_frozen, is_used_as_fraction};
use dsl::transform::{TrainingOption, has_internal_step_size, set_training_options, tune_constant};
use dsl::{Constant, Program, STEP_SIZE, TensorRole, WEIGHT_DECAY, round_to_significant_digits};
use libm::{exp, log};

/// The best step size falls roughly as this power of the horizon.
const STEP_SIZE_EXPONENT: f64 = 0.25;
/// A step size that acts inside a program may multiply a learned scale, as in Prodigy. Their
/// product is taken to be at most this.
const MAX_EFFECTIVE_STEP_SIZE: f64 = 0.03;
/// A shrinkage or a warm-up fraction well below this has no effect. It is added before the log.
const LOG_OFFSET: f64 = 0.05;
/// The other roles' decays are factors on that of hidden matrices, so that must not be 0.
const MIN_MATRIX_SHRINKAGE: f64 = 1e-3;
/// The threshold at which clipping begins. Gradients rarely have a larger norm.
const MAX_CLIPPING_NORM: f64 = 8.0;
/// A smaller constant only prevents a division by 0.
const MIN_TUNED_MAGNITUDE: f32 = 1e-10;
/// A smaller constant is an epsilon or a damping, which must change by large factors to matter.
const MAX_EPSILON_MAGNITUDE: f32 = 1e-5;
/// Keeps every constant within the range of a float32.
const MAX_LOG_MAGNITUDE: f64 = 60.0;
/// The cost of the model grows with the number of coordinates. Named constants come first.
const MAX_CONSTANT_COUNT: usize = 48;

/// What one coordinate sets.
#[derive(Clone, Debug, PartialEq)]
enum Axis {
    StepSize(TensorRole),
    Shrinkage(TensorRole),
    Warmup,
    SchedulePower,
    Clipping,
    /// A constant between 0 and 1, such as a momentum, as its logit.
    Fraction(Constant),
    /// A factor on the update of some roles, as the log of its product with the step size.
    RoleScale(Constant),
    /// Any other constant, as the log of its magnitude.
    Magnitude(Constant),
}

impl Axis {
    fn create_dimension(&self) -> Dimension {
        let create_unbounded = |stride, importance| Dimension {
            min: -MAX_LOG_MAGNITUDE,
            max: MAX_LOG_MAGNITUDE,
            stride,
            importance,
        };
        let create_bounded = |min, max, stride, importance| Dimension {
            min,
            max,
            stride,
            importance,
        };
        match self {
            Axis::StepSize(TensorRole::Matrix) => create_unbounded(1.1, 3.0),
            Axis::StepSize(_) => create_unbounded(1.0, 1.0),
            Axis::RoleScale(_) => create_unbounded(1.1, 3.0),
            Axis::Shrinkage(TensorRole::Matrix) => create_bounded(log(LOG_OFFSET), 7.0, 1.3, 1.3),
            Axis::Shrinkage(_) => create_bounded(log(LOG_OFFSET), 7.0, 0.8, 0.25),
            Axis::Warmup => create_bounded(log(LOG_OFFSET), 0.0, 1.1, 0.35),
            Axis::SchedulePower => create_bounded(-2.0, 2.0, 0.4, 0.35),
            Axis::Clipping => create_bounded(0.0, 12.0, 1.7, 0.25),
            Axis::Fraction(_) => create_bounded(-12.0, 12.0, 1.6, 1.0),
            Axis::Magnitude(constant) if constant.value.abs() < MAX_EPSILON_MAGNITUDE => {
                create_unbounded(4.0, 0.3)
            }
            Axis::Magnitude(_) => create_unbounded(0.8, 1.0),
        }
    }
}

/// Converts between points and the versions of one program.
#[derive(Clone, Debug)]
pub(super) struct TuningSpace {
    start: Hyperparameters,
    axes: Vec<Axis>,
    ties: Vec<TiedConstant>,
    has_internal_step_size: bool,
    is_decay_independent: bool,
}

fn get_magnitude(value: f32) -> f64 {
    f64::from(value.abs()).max(exp(-MAX_LOG_MAGNITUDE))
}

fn get_named_value(program: &Program, name: &str) -> f32 {
    program
        .find_constant(name)
        .map_or(0.0, |constant| constant.value)
}

fn round_value(value: f64) -> f32 {
    round_to_significant_digits(value.min(f32::MAX.into()), SIGNIFICANT_DIGIT_COUNT)
        .min(f32::MAX.into()) as f32
}

/// Returns `1 - value`, without the error of `value` as a float32 where that has few digits.
fn compute_complement(value: f32) -> f32 {
    (1.0 - round_to_significant_digits(value.into(), 7)) as f32
}

/// Returns the axes of the options that affect the tasks and that `program` can take.
fn list_option_axes(capabilities: &TaskCapabilities, program: &Program) -> Vec<Axis> {
    let mut axes = Vec::new();
    let roles = TrainingOption::FACTOR_ROLES.into_iter();
    for role in roles.filter(|role| capabilities.roles.contains(role)) {
        axes.extend([Axis::StepSize(role), Axis::Shrinkage(role)]);
    }
    if capabilities.follows_schedule {
        axes.extend([Axis::Warmup, Axis::SchedulePower]);
    }
    // A threshold that the program has is one of its constants.
    if program
        .find_constant(&TrainingOption::MaxNorm.format_name())
        .is_none()
    {
        axes.push(Axis::Clipping);
    }
    axes.retain(|axis| {
        get_option(axis)
            .is_some_and(|option| set_training_options(program, &[(option, 2.0)]).is_some())
    });
    axes
}

fn get_option(axis: &Axis) -> Option<TrainingOption> {
    match *axis {
        Axis::StepSize(TensorRole::Matrix) | Axis::Shrinkage(TensorRole::Matrix) => None,
        Axis::StepSize(role) => Some(TrainingOption::StepFactor(role)),
        Axis::Shrinkage(role) => Some(TrainingOption::DecayFactor(role)),
        Axis::Warmup => Some(TrainingOption::WarmupSteps),
        Axis::SchedulePower => Some(TrainingOption::SchedulePower),
        Axis::Clipping => Some(TrainingOption::MaxNorm),
        Axis::Fraction(_) | Axis::RoleScale(_) | Axis::Magnitude(_) => None,
    }
}

fn list_constant_axes(program: &Program, option_axes: &[Axis], ties: &[TiedConstant]) -> Vec<Axis> {
    let mut options: Vec<TrainingOption> = option_axes.iter().filter_map(get_option).collect();
    let has_role_factors = option_axes
        .iter()
        .any(|axis| matches!(axis, Axis::StepSize(_)));
    // The factors of a role that the tasks lack stay as they are, and so does an option that is off.
    let is_neutral =
        |option: &TrainingOption| option.get_value(program) == option.get_neutral_value();
    options.extend(
        TrainingOption::list_role_factors().filter(|option| has_role_factors || is_neutral(option)),
    );
    options.extend(
        [TrainingOption::SchedulePower]
            .into_iter()
            .filter(is_neutral),
    );
    let option_names: Vec<String> = options
        .into_iter()
        .map(TrainingOption::format_name)
        .collect();
    let mut constants = program.constants();
    constants.retain(|constant| {
        let has_own_axis = constant.is_step_size_or_weight_decay()
            || constant
                .name
                .as_ref()
                .is_some_and(|name| option_names.contains(name));
        let is_dependent = ties.iter().any(|tie| tie.dependent == *constant);
        let has_frozen_dependent = ties
            .iter()
            .any(|tie| tie.source == *constant && is_frozen(program, &tie.dependent));
        constant.is_hyperparameter()
            && !is_frozen(program, constant)
            && !has_frozen_dependent
            && !has_own_axis
            && !is_dependent
            && constant.value.abs() >= MIN_TUNED_MAGNITUDE
    });
    constants.sort_by_key(|constant| constant.name.is_none());
    let create_axis = |constant: Constant| {
        let is_source = ties.iter().any(|tie| tie.source == constant);
        let exponent = if is_source {
            None
        } else {
            find_role_scale_exponent(program, &constant)
        };
        let is_fraction = is_source
            || (0.8..1.0).contains(&constant.value)
            || ((0.0..1.0).contains(&constant.value) && is_used_as_fraction(program, &constant));
        match exponent {
            // The roles' own step sizes have the same effect.
            Some(_) if has_role_factors => None,
            Some(1.0) => Some(Axis::RoleScale(constant)),
            _ if is_fraction => Some(Axis::Fraction(constant)),
            _ => Some(Axis::Magnitude(constant)),
        }
    };
    constants
        .into_iter()
        .filter_map(create_axis)
        .take(MAX_CONSTANT_COUNT)
        .collect()
}

impl TuningSpace {
    /// `start` names its step size, and its weight decay if `tunes_weight_decay`.
    pub fn new(
        start: &Hyperparameters,
        scope: TuningScope,
        capabilities: &TaskCapabilities,
        tunes_weight_decay: bool,
    ) -> TuningSpace {
        let program = &start.program;
        let ties = find_tied_constants(program);
        let mut axes = vec![Axis::StepSize(TensorRole::Matrix)];
        if tunes_weight_decay {
            axes.push(Axis::Shrinkage(TensorRole::Matrix));
        }
        if scope == TuningScope::Full {
            axes.extend(list_option_axes(capabilities, program));
        }
        if scope >= TuningScope::Constants {
            axes.extend(list_constant_axes(program, &axes[1..], &ties));
        }
        let has_internal_step_size = has_internal_step_size(program);
        TuningSpace {
            start: start.clone(),
            axes,
            ties,
            has_internal_step_size,
            is_decay_independent: has_internal_step_size
                && is_decay_independent_of_step_size(program),
        }
    }

    pub fn list_dimensions(&self) -> Vec<Dimension> {
        self.axes.iter().map(Axis::create_dimension).collect()
    }

    /// Returns the indices of the coordinates of the program's own constants, other than its step
    /// size and its weight decay.
    pub fn list_constant_indices(&self) -> Vec<usize> {
        let is_constant = |axis: &Axis| {
            matches!(
                axis,
                Axis::Fraction(_) | Axis::RoleScale(_) | Axis::Magnitude(_)
            )
        };
        (0..self.axes.len())
            .filter(|&index| is_constant(&self.axes[index]))
            .collect()
    }

    /// Returns the shrinkage that a weight decay of 1 gives.
    pub fn compute_unit_shrinkage(&self, step_size: f64, step_count: f64) -> f64 {
        let rate = match (self.is_decay_independent, self.has_internal_step_size) {
            (true, _) => 1.0,
            (false, true) => step_size.min(MAX_EFFECTIVE_STEP_SIZE),
            (false, false) => step_size,
        };
        // The mean of the schedule is about 0.5.
        rate * step_count / 2.0
    }

    /// Returns the point of `program`, which differs from the start at most in its step size and
    /// its weight decay.
    pub fn encode(&self, program: &Program, step_count: f64) -> Vec<f64> {
        let get_value =
            |axis: &Axis| get_option(axis).map_or(1.0, |option| option.get_value(program));
        let get_step_size = |role| {
            get_magnitude(get_named_value(program, STEP_SIZE))
                * get_magnitude(get_value(&Axis::StepSize(role)))
        };
        let encode_axis = |axis: &Axis| match axis {
            Axis::StepSize(role) => {
                log(get_step_size(*role)) + STEP_SIZE_EXPONENT * log(step_count)
            }
            Axis::Shrinkage(role) => {
                let decay = get_magnitude(get_named_value(program, WEIGHT_DECAY) * get_value(axis));
                log(LOG_OFFSET
                    + decay * self.compute_unit_shrinkage(get_step_size(*role), step_count))
            }
            Axis::Warmup => log(LOG_OFFSET + get_magnitude(get_value(axis)) / step_count),
            Axis::SchedulePower => log(get_magnitude(get_value(axis))),
            Axis::Clipping => 0.0,
            Axis::RoleScale(constant) => {
                log(get_step_size(TensorRole::Matrix) * get_magnitude(constant.value))
                    + STEP_SIZE_EXPONENT * log(step_count)
            }
            Axis::Fraction(constant) => {
                log(f64::from(constant.value) / (1.0 - f64::from(constant.value)))
            }
            Axis::Magnitude(constant) => log(get_magnitude(constant.value)),
        };
        self.axes.iter().map(encode_axis).collect()
    }

    /// Returns the program at `point` for a horizon of `step_count`, with rounded constants.
    pub fn decode(&self, point: &[f64], step_count: f64) -> Hyperparameters {
        let find_coordinate =
            |axis: Axis| Some(point[self.axes.iter().position(|other| *other == axis)?]);
        let decode_step_size =
            |coordinate: f64| exp(coordinate - STEP_SIZE_EXPONENT * log(step_count));
        let step_size = decode_step_size(point[0]);
        let get_step_size =
            |role| find_coordinate(Axis::StepSize(role)).map_or(step_size, decode_step_size);
        let remove_offset = |coordinate: f64| {
            if coordinate > log(LOG_OFFSET) {
                exp(coordinate) - LOG_OFFSET
            } else {
                0.0
            }
        };
        let compute_decay = |role, shrinkage: f64| {
            shrinkage / self.compute_unit_shrinkage(get_step_size(role), step_count)
        };
        let has_decay_factors = (self.axes.iter())
            .any(|axis| matches!(get_option(axis), Some(TrainingOption::DecayFactor(_))));
        let min_shrinkage = if has_decay_factors {
            MIN_MATRIX_SHRINKAGE
        } else {
            0.0
        };
        let matrix_shrinkage =
            find_coordinate(Axis::Shrinkage(TensorRole::Matrix)).map_or(0.0, remove_offset);
        let weight_decay = compute_decay(TensorRole::Matrix, matrix_shrinkage.max(min_shrinkage));

        let mut program = self.start.program.clone();
        let mut options = Vec::new();
        for (axis, &coordinate) in self.axes.iter().zip(point) {
            let value = match *axis {
                Axis::StepSize(TensorRole::Matrix) => round_value(step_size),
                Axis::StepSize(_) | Axis::RoleScale(_) => round_value(exp(coordinate - point[0])),
                Axis::Shrinkage(TensorRole::Matrix) => round_value(weight_decay),
                Axis::Shrinkage(role) => {
                    round_value(compute_decay(role, remove_offset(coordinate)) / weight_decay)
                }
                Axis::Warmup => round_value((remove_offset(coordinate) * step_count).round()),
                Axis::Clipping if coordinate <= 0.0 => TrainingOption::MaxNorm.get_neutral_value(),
                Axis::Clipping => round_value(MAX_CLIPPING_NORM * exp(-coordinate)),
                // The digits of a fraction near 1 are those of its distance from 1.
                Axis::Fraction(_) if coordinate > 0.0 => {
                    (1.0 - round_to_significant_digits(
                        1.0 / (1.0 + exp(coordinate)),
                        SIGNIFICANT_DIGIT_COUNT,
                    )) as f32
                }
                Axis::Fraction(_) => round_value(1.0 / (1.0 + exp(-coordinate))),
                Axis::SchedulePower | Axis::Magnitude(_) => round_value(exp(coordinate)),
            };
            let constant = match axis {
                Axis::StepSize(TensorRole::Matrix) => program.find_constant(STEP_SIZE),
                Axis::Shrinkage(TensorRole::Matrix) => program.find_constant(WEIGHT_DECAY),
                Axis::Fraction(constant)
                | Axis::RoleScale(constant)
                | Axis::Magnitude(constant) => Some(constant.clone()),
                _ => None,
            };
            if let Some(constant) = constant {
                tune_constant(&mut program, &constant, value.copysign(constant.value));
                for tie in self.ties.iter().filter(|tie| tie.source == constant) {
                    let tied_value = if tie.is_complement {
                        compute_complement(value)
                    } else {
                        value
                    };
                    program.set_constant(&tie.dependent, tied_value);
                }
            } else if let Some(option) = get_option(axis) {
                options.push((option, value.copysign(option.get_value(&program))));
            }
        }
        if !options.is_empty() {
            program = set_training_options(&program, &options).unwrap_or(program);
        }
        Hyperparameters {
            program,
            step_scales: self.start.step_scales.clone(),
            tuned_step_count: Some(step_count),
        }
    }
}

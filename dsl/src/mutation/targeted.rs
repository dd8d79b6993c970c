//! Mutations that target a live statement, so that they change the update immediately.
//!
//! Those that replace a value multiply the replacement by a [`ScaleParameter`].

mod blocks;

use super::block::allocate_states;
use super::kind::Mutation;
use super::mutant::{ScaleParameter, ScaleTarget};
use super::sampling::{choose_item, find_unused_temporary, sample_argument, sample_rescaled};
use super::search_space::SearchSpace;
use crate::analysis::type_check::{StateTypes, TypeEnvironment};
use crate::ir::{Arg, Expr, Func, Program, Statement, Type, Var};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};

/// Each targeted mutation and its relative probability. The simple mutations come first.
const MUTATION_WEIGHTS: [(Mutation, u32); 13] = [
    (Mutation::Constant, 5),
    (Mutation::Wrap, 6),
    (Mutation::Bypass, 2),
    (Mutation::Swap, 2),
    (Mutation::Argument, 2),
    (Mutation::Blend, 2),
    (Mutation::Normalize, 4),
    (Mutation::Gate, 1),
    (Mutation::Average, 1),
    (Mutation::Split, 1),
    (Mutation::Precondition, 1),
    (Mutation::Rotate, 1),
    (Mutation::AverageWeights, 1),
];
const SIMPLE_MUTATION_COUNT: usize = 3;

/// The measures of magnitude for [`Mutation::Normalize`], each as the functions to apply in order.
const MAGNITUDE_MEASURES: [&[Func]; 8] = [
    &[Func::ABS],
    &[Func::from_const_name("rms")],
    &[Func::from_const_name("norm")],
    &[Func::from_const_name("global_norm")],
    &[Func::SQUARE, Func::from_const_name("row_mean"), Func::SQRT],
    &[Func::SQUARE, Func::from_const_name("col_mean"), Func::SQRT],
    &[Func::from_const_name("fan_in")],
    &[Func::from_const_name("fan_out")],
];

/// The probability that a replacement applies to only one branch of a new selector by role.
const SINGLE_ROLE_PROBABILITY: f64 = 0.25;
/// The probability that a replacement applies to all later readers instead of one.
const ALL_READERS_PROBABILITY: f64 = 0.3;
/// The probability that [`Mutation::Normalize`] uses the square root of the magnitude.
const SQRT_PROBABILITY: f64 = 0.4;
/// The probability that [`Mutation::Normalize`] divides instead of multiplying.
const DIVIDE_PROBABILITY: f64 = 0.7;
/// The median relative magnitude of an added term.
const MEDIAN_TERM_WEIGHT: f32 = 0.3;
/// The median interpolation rate of a new moving average.
const MEDIAN_AVERAGE_RATE: f32 = 0.03;
const ROLE_SELECTORS: [Func; 3] = [Func::IF_MATRIX, Func::IF_EMBEDDING, Func::IF_OUTPUT];

/// The outcome of a targeted mutation.
pub(super) struct TargetedChange {
    pub mutation: Mutation,
    pub scale_parameter: Option<ScaleParameter>,
}

/// Applies a random targeted mutation to one of the statements `live_indices`. Returns `None` if it
/// does not apply, in which case `program` may be partly changed.
pub(super) fn apply_targeted_mutation(
    program: &mut Program,
    live_indices: &[usize],
    state_types: &StateTypes,
    space: &SearchSpace,
    allow_compound: bool,
    rng: &mut impl Rng,
) -> Option<TargetedChange> {
    let weights = if allow_compound {
        &MUTATION_WEIGHTS[..]
    } else {
        &MUTATION_WEIGHTS[..SIMPLE_MUTATION_COUNT]
    };
    let get_weight = |&(mutation, weight): &(Mutation, u32)| match mutation {
        Mutation::Precondition if !space.functions.contains(&Func::MATRIX_POWER) => 0,
        Mutation::Rotate if !space.functions.contains(&Func::REFINE_BASIS) => 0,
        Mutation::AverageWeights if !space.allows_evaluation_weights => 0,
        _ => weight,
    };
    let (mutation, _) = *weights.choose_weighted(rng, get_weight).ok()?;
    let statement_index = *live_indices.choose(rng)?;
    let needed_state_count = match mutation {
        Mutation::Average | Mutation::Precondition | Mutation::AverageWeights => 1,
        Mutation::Rotate => 2,
        _ => 0,
    };
    let unused_states = allocate_states(program, needed_state_count, space);
    let environment = TypeEnvironment::from_prefix(program, statement_index, state_types).ok()?;
    let mut site = MutationSite {
        program,
        space,
        statement_index,
        environment,
        unused_states: unused_states.into_iter(),
        scale_parameter: None,
    };
    site.apply_mutation(mutation, rng)?;
    Some(TargetedChange {
        mutation,
        scale_parameter: site.scale_parameter,
    })
}

/// The targeted statement. New statements are inserted directly before it.
struct MutationSite<'a> {
    program: &'a mut Program,
    space: &'a SearchSpace,
    /// The current index of the targeted statement.
    statement_index: usize,
    /// The types before the targeted statement, excluding inserted statements.
    environment: TypeEnvironment,
    /// The indices of the states that the mutation may take.
    unused_states: std::vec::IntoIter<usize>,
    scale_parameter: Option<ScaleParameter>,
}

impl MutationSite<'_> {
    fn apply_mutation(&mut self, mutation: Mutation, rng: &mut impl Rng) -> Option<()> {
        if mutation == Mutation::AverageWeights {
            return self.insert_weight_average(rng);
        }
        let expr = self.program.statements[self.statement_index].expr;
        let arg_index = choose_item(0..expr.args().len(), rng)?;
        let old_arg = expr.args()[arg_index];
        let new_arg = match (mutation, old_arg) {
            (Mutation::Constant, Arg::Number(value)) => Arg::Number(sample_rescaled(value, rng)?),
            (Mutation::Split, Arg::Number(value)) => {
                let rescaled = Arg::Number(sample_rescaled(value, rng)?);
                self.restrict_to_one_role(rescaled, old_arg, rng)?
            }
            (Mutation::Bypass, _) => return self.replace_call(old_arg),
            (Mutation::Swap, _) => {
                let is_alternative =
                    |func: &&Func| func.arity() == expr.args().len() && Some(**func) != expr.func();
                let func = *choose_item(self.space.functions.iter().filter(is_alternative), rng)?;
                let result = self.insert_call(func, expr.args())?;
                return self.replace_call(result);
            }
            (Mutation::Constant | Mutation::Split, _) | (_, Arg::Number(_)) => return None,
            (_, Arg::Var(var)) => {
                let mut replacement = self.insert_replacement(mutation, old_arg, rng)?;
                if rng.random_bool(SINGLE_ROLE_PROBABILITY) {
                    replacement = self.restrict_to_one_role(replacement, old_arg, rng)?;
                }
                if rng.random_bool(ALL_READERS_PROBABILITY) {
                    return self.insert_statement(var, Expr::Copy(replacement));
                }
                replacement
            }
        };
        self.program.statements[self.statement_index]
            .expr
            .args_mut()[arg_index] = new_arg;
        Some(())
    }

    /// Inserts the statements that compute a replacement for the variable `x`.
    fn insert_replacement(
        &mut self,
        mutation: Mutation,
        x: Arg,
        rng: &mut impl Rng,
    ) -> Option<Arg> {
        let x_type = self.environment.get_type(x)?;
        let is_matrix = x_type.is_matrix();
        let other_type = if is_matrix { x_type } else { Type::Full };
        let candidates = self
            .environment
            .filter_variables(move |var_type| var_type == other_type);
        let other = Arg::Var(choose_item(candidates, rng)?);
        let magnitude = sample_rescaled(MEDIAN_TERM_WEIGHT, rng)?.min(1.0);
        let weight = if rng.random_bool(0.5) {
            magnitude
        } else {
            -magnitude
        };
        let replacement = match mutation {
            Mutation::Wrap => self.insert_wrapper(x, rng)?,
            Mutation::Normalize => {
                let measured = if is_matrix && rng.random_bool(0.5) {
                    x
                } else {
                    other
                };
                self.insert_normalization(x, measured, rng)?
            }
            _ if !is_matrix => return None,
            Mutation::Precondition | Mutation::Rotate if x_type == Type::Full => {
                return self.insert_preconditioner(mutation, x, rng);
            }
            Mutation::Argument if other != x => other,
            Mutation::Blend if other != x => return self.insert_weighted_sum(x, other, weight),
            Mutation::Gate if other != x => self.insert_sign_gate(x, other, weight)?,
            Mutation::Average => {
                let state_index = self.unused_states.next()?;
                let is_second_moment = rng.random_bool(0.5);
                let measured = if rng.random_bool(0.5) { x } else { other };
                if !is_second_moment {
                    let average = self.insert_moving_average(state_index, measured, rng)?;
                    return self.insert_weighted_sum(x, average, weight);
                }
                let square = self.insert_call(Func::SQUARE, &[measured])?;
                let mean_square = self.insert_moving_average(state_index, square, rng)?;
                let root_mean_square = self.insert_call(Func::SQRT, &[mean_square])?;
                self.insert_call(Func::DIVIDE, &[x, root_mean_square])?
            }
            _ => return None,
        };
        Some(self.preserve_norm(replacement))
    }

    /// Inserts a random call with `x` as one of its arguments.
    fn insert_wrapper(&mut self, x: Arg, rng: &mut impl Rng) -> Option<Arg> {
        let func = *self.space.functions.choose(rng)?;
        let mut args: Vec<Arg> = func
            .parameter_types
            .iter()
            .map(|&accepted_types| sample_argument(&self.environment, accepted_types, rng))
            .collect::<Option<_>>()?;
        let arg_index = choose_item(0..args.len(), rng)?;
        args[arg_index] = x;
        self.insert_call(func, &args)
    }

    /// Inserts `x` divided or multiplied by a random measure of the magnitude of `measured`.
    fn insert_normalization(&mut self, x: Arg, measured: Arg, rng: &mut impl Rng) -> Option<Arg> {
        let mut magnitude = measured;
        for &func in *MAGNITUDE_MEASURES.choose(rng)? {
            magnitude = self.insert_call(func, &[magnitude][..func.arity()])?;
        }
        if rng.random_bool(SQRT_PROBABILITY) {
            magnitude = self.insert_call(Func::SQRT, &[magnitude])?;
        }
        let func = if rng.random_bool(DIVIDE_PROBABILITY) {
            Func::DIVIDE
        } else {
            Func::MULTIPLY
        };
        self.insert_call(func, &[x, magnitude])
    }

    /// Inserts `x + term * factor`, where `factor` has the sign of `weight` and is to be calibrated
    /// so that the update changes by the fraction `abs(weight)`.
    fn insert_weighted_sum(&mut self, x: Arg, term: Arg, weight: f32) -> Option<Arg> {
        let target = ScaleTarget::RelativeChange(weight.abs());
        let scaled_term = self.insert_scale_parameter(term, weight.signum(), target)?;
        self.insert_call(Func::ADD, &[x, scaled_term])
    }

    /// Inserts `x` where its sign equals that of `other`, and `(1 - weight) * x` elsewhere.
    fn insert_sign_gate(&mut self, x: Arg, other: Arg, weight: f32) -> Option<Arg> {
        let magnitude = self.insert_call(Func::ABS, &[x])?;
        let sign = self.insert_call(Func::SIGN, &[other])?;
        let aligned = self.insert_call(Func::MULTIPLY, &[magnitude, sign])?;
        self.insert_call(Func::INTERPOLATE, &[x, aligned, Arg::Number(weight / 2.0)])
    }

    /// Inserts a moving average of `value`, and stores it in the state `state_index`.
    fn insert_moving_average(
        &mut self,
        state_index: usize,
        value: Arg,
        rng: &mut impl Rng,
    ) -> Option<Arg> {
        let state = Arg::Var(Var::from_state_index(state_index));
        let rate = Arg::Number(sample_rescaled(MEDIAN_AVERAGE_RATE, rng)?);
        let average = self.insert_call(Func::INTERPOLATE, &[state, value, rate])?;
        self.program
            .set_state_result(state_index, average.as_var()?);
        Some(average)
    }

    /// Inserts a selector by role, with `new_arg` in a random branch and `old_arg` in the other.
    fn restrict_to_one_role(
        &mut self,
        new_arg: Arg,
        old_arg: Arg,
        rng: &mut impl Rng,
    ) -> Option<Arg> {
        let args = if rng.random_bool(0.5) {
            [new_arg, old_arg]
        } else {
            [old_arg, new_arg]
        };
        let selectors = ROLE_SELECTORS
            .into_iter()
            .filter(|func| self.space.functions.contains(func));
        let selector = match selectors.clone().count() {
            0 | 1 => selectors.min(),
            _ => choose_item(selectors, rng),
        };
        self.insert_call(selector?, &args)
    }

    /// Makes the targeted statement a copy of `value`. Returns `None` if it is not a call.
    fn replace_call(&mut self, value: Arg) -> Option<()> {
        let scaled_value = self.preserve_norm(value);
        let expr = &mut self.program.statements[self.statement_index].expr;
        expr.is_call().then(|| *expr = Expr::Copy(scaled_value))
    }

    /// Multiplies `value` by a factor that is to keep the update's norm, if the space allows it.
    fn preserve_norm(&mut self, value: Arg) -> Arg {
        self.insert_scale_parameter(value, 1.0, ScaleTarget::SameNorm)
            .unwrap_or(value)
    }

    fn insert_scale_parameter(
        &mut self,
        value: Arg,
        initial_factor: f32,
        target: ScaleTarget,
    ) -> Option<Arg> {
        let statement_index = self.statement_index;
        let product = self.insert_call(Func::MULTIPLY, &[value, Arg::Number(initial_factor)])?;
        self.scale_parameter = Some(ScaleParameter {
            target,
            statement_index,
        });
        Some(product)
    }

    /// Assigns `func(args)` to a new temporary. Returns `None` if the space excludes `func`, or if
    /// the program is at `max_statement_count`.
    fn insert_call(&mut self, func: Func, args: &[Arg]) -> Option<Arg> {
        if !self.space.functions.contains(&func) {
            return None;
        }
        let target = find_unused_temporary(self.program);
        self.insert_statement(target, Expr::call(func, args))?;
        Some(Arg::Var(target))
    }

    fn insert_statement(&mut self, target: Var, expr: Expr) -> Option<()> {
        if !self.space.has_capacity(self.program) {
            return None;
        }
        self.program
            .statements
            .insert(self.statement_index, Statement::new(target, expr));
        self.statement_index += 1;
        Some(())
    }
}

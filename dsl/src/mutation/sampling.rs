//! Helpers that the random and the targeted mutations share.

use crate::analysis::type_check::TypeEnvironment;
use crate::ir::{Arg, Program, Type, TypeSet, Var};
use kernels::Unary;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// The probability that an argument that may be a literal is one.
const LITERAL_PROBABILITY: f64 = 0.2;
/// The values from which the period of a new `if_every` is drawn.
const PERIODS: std::ops::RangeInclusive<u8> = 2..=20;

/// Chooses one of `items` uniformly with a single draw. `IteratorRandom::choose` may draw once for
/// each item.
pub(super) fn choose_item<T>(
    mut items: impl Iterator<Item = T> + Clone,
    rng: &mut impl Rng,
) -> Option<T> {
    match items.clone().count() {
        0 => None,
        count => items.nth(rng.random_range(0..count)),
    }
}

/// Returns `value * 2^z` for a standard normal `z`, or `None` if that is not finite.
pub(super) fn sample_rescaled(value: f32, rng: &mut impl Rng) -> Option<f32> {
    let rescaled = value * Unary::Exp2.evaluate(rng.sample(StandardNormal));
    rescaled.is_finite().then_some(rescaled)
}

/// Samples a standard normal literal, or a variable of `environment`, of one of `accepted_types`.
pub(super) fn sample_argument(
    environment: &TypeEnvironment,
    accepted_types: TypeSet,
    rng: &mut impl Rng,
) -> Option<Arg> {
    if accepted_types == TypeSet::Constant {
        return Some(Arg::Number(f32::from(rng.random_range(PERIODS))));
    }
    if accepted_types.contains(Type::Scalar) && rng.random_bool(LITERAL_PROBABILITY) {
        return Some(Arg::Number(rng.sample(StandardNormal)));
    }
    let variables = environment.filter_variables(move |var_type| accepted_types.contains(var_type));
    choose_item(variables, rng).map(Arg::Var)
}

/// Returns the unused temporary with the lowest index, which keeps indices bounded over any number
/// of generations.
pub(super) fn find_unused_temporary(program: &Program) -> Var {
    let mut is_used = vec![false; program.variable_count() + 1];
    is_used[..program.names.len()].fill(true);
    for statement in &program.statements {
        is_used[statement.target.index()] = true;
    }
    let index = is_used
        .iter()
        .position(|is_used| !is_used)
        .expect("the last index is unused");
    Var(index as u16)
}

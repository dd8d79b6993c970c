//! Mutations that change one statement at random.
//!
//! Each returns the kind of change, or `None` if it does not apply. The caller type-checks the
//! result.

use super::kind::Mutation;
use super::sampling::{choose_item, find_unused_temporary, sample_argument, sample_rescaled};
use super::search_space::SearchSpace;
use crate::analysis::type_check::{StateTypes, TypeEnvironment};
use crate::ir::function::MAX_ARITY;
use crate::ir::{Arg, Expr, Program, Statement, Type, TypeSet};
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use rand_distr::StandardNormal;

/// The probability that an inserted statement assigns a new variable, and is therefore dead.
const NEW_VARIABLE_PROBABILITY: f64 = 0.5;
/// The probability that a mutated literal argument remains a literal.
const KEEP_LITERAL_PROBABILITY: f64 = 0.5;
/// The probability that a nonzero literal is rescaled instead of resampled.
const RESCALE_PROBABILITY: f64 = 0.7;
/// The number of times that a call is drawn before one whose shapes fit is given up on.
const MAX_CALL_ATTEMPT_COUNT: usize = 10;

/// Draws a call that type-checks in `environment`.
fn sample_call(
    environment: &TypeEnvironment,
    space: &SearchSpace,
    rng: &mut impl Rng,
) -> Option<Expr> {
    for _ in 0..MAX_CALL_ATTEMPT_COUNT {
        let func = *space.functions.choose(rng)?;
        let has_square = environment
            .filter_variables(Type::is_square)
            .next()
            .is_some();
        if func.parameter_types.contains(&TypeSet::Square) && !has_square {
            continue;
        }
        let mut args = [Arg::UNUSED; MAX_ARITY];
        for (arg, &accepted_types) in args.iter_mut().zip(func.parameter_types) {
            *arg = sample_argument(environment, accepted_types, rng)?;
        }
        let expr = Expr::Call(func, args);
        if environment.accepts_expr(&expr) {
            return Some(expr);
        }
    }
    None
}

/// Inserts a random call before `statement_index`.
pub(super) fn insert_statement(
    program: &mut Program,
    statement_index: usize,
    state_types: &StateTypes,
    space: &SearchSpace,
    rng: &mut impl Rng,
) -> Option<Mutation> {
    if !space.has_capacity(program) {
        return None;
    }
    let environment = TypeEnvironment::from_prefix(program, statement_index, state_types).ok()?;
    let expr = sample_call(&environment, space, rng)?;
    let target = if rng.random_bool(NEW_VARIABLE_PROBABILITY) {
        find_unused_temporary(program)
    } else {
        choose_item(environment.filter_variables(|_| true), rng)?
    };
    program
        .statements
        .insert(statement_index, Statement::new(target, expr));
    Some(Mutation::Insert)
}

pub(super) fn delete_statement(program: &mut Program, rng: &mut impl Rng) -> Option<Mutation> {
    let statement_index = choose_item(0..program.statements.len(), rng)?;
    program.statements.remove(statement_index);
    Some(Mutation::Delete)
}

/// Replaces the call at `statement_index` with a random one of its arguments.
pub(super) fn bypass_call(
    program: &mut Program,
    statement_index: usize,
    rng: &mut impl Rng,
) -> Option<Mutation> {
    let expr = &mut program.statements[statement_index].expr;
    // The argument is drawn even if the statement is not a call.
    let arg = *expr.args().choose(rng)?;
    if !expr.is_call() {
        return None;
    }
    *expr = Expr::Copy(arg);
    Some(Mutation::Bypass)
}

/// Changes a random argument of a random statement. A named constant remains a constant.
pub(super) fn change_argument(
    program: &mut Program,
    state_types: &StateTypes,
    rng: &mut impl Rng,
) -> Option<Mutation> {
    let statement_index = choose_item(0..program.statements.len(), rng)?;
    let environment = TypeEnvironment::from_prefix(program, statement_index, state_types).ok()?;
    let expr = &mut program.statements[statement_index].expr;
    let arg_index = choose_item(0..expr.args().len(), rng)?;
    let func = expr.func();
    match &mut expr.args_mut()[arg_index] {
        Arg::Number(value) if func.is_none() || rng.random_bool(KEEP_LITERAL_PROBABILITY) => {
            change_literal(value, rng)
        }
        arg => {
            let accepted_types = func.map_or(TypeSet::Any, |func| func.parameter_types[arg_index]);
            let new_arg = sample_argument(&environment, accepted_types, rng)?;
            let old_arg = std::mem::replace(arg, new_arg);
            (old_arg != new_arg).then_some(Mutation::Argument)
        }
    }
}

/// Changes a random literal in one of the statements `statement_indices`.
pub(super) fn change_constant(
    program: &mut Program,
    statement_indices: &[usize],
    rng: &mut impl Rng,
) -> Option<Mutation> {
    let literal_locations = statement_indices.iter().flat_map(|&statement_index| {
        let args = program.statements[statement_index]
            .expr
            .args()
            .iter()
            .enumerate();
        args.filter(|(_, arg)| matches!(arg, Arg::Number(_)))
            .map(move |(arg_index, _)| (statement_index, arg_index))
    });
    let (statement_index, arg_index) = choose_item(literal_locations, rng)?;
    match &mut program.statements[statement_index].expr.args_mut()[arg_index] {
        Arg::Number(value) => change_literal(value, rng),
        Arg::Var(_) => unreachable!("the chosen argument is a literal"),
    }
}

fn change_literal(value: &mut f32, rng: &mut impl Rng) -> Option<Mutation> {
    *value = if *value != 0.0 && rng.random_bool(RESCALE_PROBABILITY) {
        sample_rescaled(*value, rng)?
    } else {
        rng.sample(StandardNormal)
    };
    Some(Mutation::Constant)
}

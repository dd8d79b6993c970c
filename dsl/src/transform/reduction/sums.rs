//! Shorter forms of a sum of two products.

use super::emitter::Emitter;
use super::monomial::Monomial;
use crate::analysis::dataflow::find_defining_expr;
use crate::ir::{Arg, Expr, Func, Var};

/// Two weights count as an average's if their sum is this close to 1.
const WEIGHT_SUM_TOLERANCE: f32 = 1e-6;

/// Rewrites `x + -y` as `x - y`, and `x - -y` as `x + y`.
pub(super) fn absorb_negation(emitter: &mut Emitter) -> Option<Arg> {
    let find_negated = |arg: Arg| match emitter
        .resolve_call(arg)
        .map(|call| (call.func, call.args))?
    {
        (Func::NEGATIVE, [value, ..])
        | (Func::MULTIPLY, [value, Arg::Number(-1.0), _] | [Arg::Number(-1.0), value, _]) => {
            Some(value)
        }
        _ => None,
    };
    let (func, args) = match emitter.get_statement().expr {
        Expr::Call(Func::ADD, [x, y, _]) => match find_negated(y) {
            Some(value) => (Func::SUBTRACT, [x, value]),
            None => (Func::SUBTRACT, [y, find_negated(x)?]),
        },
        Expr::Call(Func::SUBTRACT, [x, y, _]) => (Func::ADD, [x, find_negated(y)?]),
        _ => return None,
    };
    Some(emitter.emit_call(func, &args))
}

/// Rewrites `a * x + b * x` as `(a + b) * x`.
pub(super) fn extract_common_factor(emitter: &mut Emitter) -> Option<Arg> {
    let Expr::Call(func @ (Func::ADD | Func::SUBTRACT), [x, y, _]) = emitter.get_statement().expr
    else {
        return None;
    };
    let mut terms = [x, y].map(|term| Monomial::new(emitter, term, false));
    let mut common = Monomial {
        coefficient: 1.0,
        factors: terms[0].factors.clone(),
    };
    common
        .factors
        .retain(|factor| terms[1].factors.contains(factor));
    if terms[0].coefficient == terms[1].coefficient {
        common.coefficient = terms[0].coefficient;
    }
    for term in &mut terms {
        term.coefficient /= common.coefficient;
        term.factors
            .retain(|factor| !common.factors.contains(factor));
    }
    let remainders = [terms[0].emit(emitter)?, terms[1].emit(emitter)?];
    let sum = emitter.emit_call(func, &remainders);
    let factor = common.emit(emitter)?;
    Some(emitter.emit_call(Func::MULTIPLY, &[sum, factor]))
}

/// A matrix and its factor, which is not a matrix.
#[derive(Clone, Copy)]
struct WeightedTerm {
    value: Var,
    weight: Arg,
}

fn split_term(emitter: &Emitter, term: Arg) -> Option<WeightedTerm> {
    let var = term.as_var().filter(|&var| emitter.is_matrix(var))?;
    let is_matrix = |arg: Arg| arg.as_var().is_some_and(|var| emitter.is_matrix(var));
    let (value, weight) = match find_defining_expr(emitter.program, var) {
        Some(&Expr::Call(Func::MULTIPLY, [x, y, _])) if !is_matrix(x) => (y, x),
        Some(&Expr::Call(Func::MULTIPLY, [x, y, _])) if !is_matrix(y) => (x, y),
        _ => (term, Arg::Number(1.0)),
    };
    // A multiple of the weights is a weight decay, which must remain recognizable.
    let value = value.as_var().filter(|&value| value != Var::W)?;
    Some(WeightedTerm { value, weight })
}

/// Rewrites a weighted sum as an interpolation, with a constant factor if the weights need one.
pub(super) fn convert_to_interpolation(emitter: &mut Emitter) -> Option<Arg> {
    let statement = emitter.get_statement();
    let Expr::Call(Func::ADD, [x, y, _]) = statement.expr else {
        return None;
    };
    let program = emitter.program;
    let mut terms = [split_term(emitter, x)?, split_term(emitter, y)?];
    let is_complement = |complement: Arg, weight: Arg| {
        let expr = complement
            .as_var()
            .and_then(|var| find_defining_expr(program, var));
        expr == Some(&Expr::call(Func::SUBTRACT, &[Arg::Number(1.0), weight]))
    };
    let own_state = program.find_state_of_result(statement.target);
    if is_complement(terms[1].weight, terms[0].weight)
        || Some(terms[1].value) == own_state && !is_complement(terms[0].weight, terms[1].weight)
    {
        terms.reverse();
    }
    let [old, new] = terms.map(|term| Arg::Var(term.value));
    if is_complement(terms[0].weight, terms[1].weight) {
        return Some(emitter.emit_call(Func::INTERPOLATE, &[old, new, terms[1].weight]));
    }
    let [Arg::Number(a @ 1e-12..1e12), Arg::Number(b @ 1e-12..1e12)] =
        terms.map(|term| term.weight)
    else {
        return None;
    };
    let is_average = (a + b - 1.0).abs() < WEIGHT_SUM_TOLERANCE;
    if Some(terms[0].value) == own_state && a < 1.0 && !is_average {
        // A factor on the state itself would act again in every step, and could never be absorbed.
        let scaled = emitter.emit_call(Func::MULTIPLY, &[new, Arg::Number(b / (1.0 - a))]);
        return Some(emitter.emit_call(Func::INTERPOLATE, &[old, scaled, Arg::Number(1.0 - a)]));
    }
    let sum = if is_average { 1.0 } else { a + b };
    let average = emitter.emit_call(Func::INTERPOLATE, &[old, new, Arg::Number(b / sum)]);
    Some(emitter.emit_call(Func::MULTIPLY, &[average, Arg::Number(sum)]))
}

//! Algebraic identities that shorten a program.
//!
//! They are exact for real numbers, but only approximate in float32 and with the epsilon of `/`, so
//! the caller should measure their effect.

use super::ssa::convert_to_ssa;
use crate::analysis::dataflow::{
    ResolvedCall, find_constant_factors, resolve_call, resolve_copies,
};
use crate::analysis::keeps_frozen_lines;
use crate::analysis::liveness::find_live_calls;
use crate::analysis::type_inference::is_well_typed;
use crate::ir::Arg::Number;
use crate::ir::{Arg, Expr, Func, Program, STEP_SIZE};
use crate::syntax::{format_snippet, format_statement};
use kernels::{Binary, DIVISION_EPSILON};

/// The result of applying one identity.
#[derive(Clone, Debug)]
pub struct Rewrite {
    /// The rewritten program.
    pub program: Program,
    /// A description of the change for users, such as `g / abs(g) -> sign(g)`.
    pub description: String,
}

/// Applies the first identity that matches the call at `statement_index`, if any. `program` must be
/// in SSA form.
pub fn apply_identity(program: &Program, statement_index: usize) -> Option<Rewrite> {
    let call = resolve_call(
        program,
        Arg::Var(program.statements[statement_index].target),
    )?;
    let rewritten;
    let effect;
    if let Some(copy) = eliminate_common_subexpression(program, statement_index, call) {
        rewritten = program.with_expr(statement_index, copy);
        effect = "is computed once".into();
    } else if let Some(expr) = simplify_call(program, statement_index, call) {
        rewritten = program.with_expr(statement_index, expr);
        effect = format!("-> {}", format_snippet(program, &expr));
    } else {
        rewritten = merge_constant_factors(program, statement_index)?;
        effect = "has its constants merged".into();
    }
    (is_well_typed(&rewritten) && keeps_frozen_lines(&rewritten, program)).then(|| Rewrite {
        program: rewritten,
        description: format!("{} {effect}", format_statement(program, statement_index)),
    })
}

/// Applies identities until none matches, and returns the result in SSA form.
pub fn apply_all_identities(program: &Program) -> Program {
    let mut program = convert_to_ssa(program);
    while let Some(rewrite) = find_live_calls(&program)
        .into_iter()
        .find_map(|statement_index| apply_identity(&program, statement_index))
    {
        program = convert_to_ssa(&rewrite.program);
    }
    program
}

/// Returns a copy of the first earlier call that equals `call`, the value of `statement_index`.
fn eliminate_common_subexpression(
    program: &Program,
    statement_index: usize,
    call: ResolvedCall,
) -> Option<Expr> {
    program.statements[..statement_index]
        .iter()
        .filter(|earlier| earlier.expr.is_call())
        .map(|earlier| Arg::Var(earlier.target))
        .find(|&earlier| {
            resolve_call(program, earlier)
                .is_some_and(|other| are_calls_equal(program, other, call))
        })
        .map(Expr::Copy)
}

/// Each use of a transpose is its own statement, so two transposes of one value count as equal.
fn are_calls_equal(program: &Program, first: ResolvedCall, second: ResolvedCall) -> bool {
    let are_args_equal = |(x, y): (Arg, Arg)| {
        x == y
            || resolve_call(program, x).is_some_and(|call| {
                call.func == Func::TRANSPOSE && resolve_call(program, y) == Some(call)
            })
    };
    first.func == second.func && first.args.into_iter().zip(second.args).all(are_args_equal)
}

/// Returns a simpler expression for `call`, the value of `statement_index`, with finite literals.
fn simplify_call(program: &Program, statement_index: usize, call: ResolvedCall) -> Option<Expr> {
    let expr = program.statements[statement_index].expr;
    let simplified = fold_constants(program, expr)
        .or_else(|| match_identity(program, call))
        .or_else(|| merge_affine_steps(program, call))
        .or_else(|| merge_interpolations(program, call))
        .or_else(|| substitute_unchanged_states(program, expr))?;
    let is_finite = |arg: &Arg| !matches!(arg, Number(value) if !value.is_finite());
    simplified
        .args()
        .iter()
        .all(is_finite)
        .then_some(simplified)
}

/// Evaluates a call of constants. A constant with several uses is not folded, because its uses
/// could no longer be tuned together.
fn fold_constants(program: &Program, expr: Expr) -> Option<Expr> {
    let Expr::Call(func, [x, y, a]) = expr else {
        return None;
    };
    let get_value = |arg: Arg| match resolve_copies(program, arg) {
        Number(value) if arg.as_var().is_none_or(|var| program.is_used_once(var)) => Some(value),
        _ => None,
    };
    let result = func.fold_constants([get_value(x)?, get_value(y)?, get_value(a)?])?;
    Some(Expr::Copy(Number(result)))
}

/// Replaces each state that is returned unchanged with 0, its initial value.
fn substitute_unchanged_states(program: &Program, expr: Expr) -> Option<Expr> {
    let mut substituted = expr;
    for arg in substituted.args_mut() {
        if let Arg::Var(var) = *arg
            && program.is_parameter(var)
            && let Some(state_index) = var.state_index()
            && program.state_result(state_index) == var
        {
            *arg = Number(0.0);
        }
    }
    (substituted != expr).then_some(substituted)
}

fn match_identity(program: &Program, call: ResolvedCall) -> Option<Expr> {
    let ResolvedCall {
        func,
        args: [x, y, a],
    } = call;
    // The function and the first argument of the call that computes `x`.
    let inner = resolve_call(program, x).map(|inner| (inner.func, inner.args[0]));
    Some(match (func, inner) {
        (Func::DIVIDE, _) if is_absolute_value_of(program, y, x) => Expr::call(Func::SIGN, &[x]),
        (Func::DIVIDE, _) if is_absolute_value_of(program, x, y) => Expr::call(Func::SIGN, &[y]),
        (Func::SQRT, _) if let Some(base) = match_square(program, x) => {
            Expr::call(Func::ABS, &[base])
        }
        (Func::MULTIPLY | Func::DIVIDE | Func::POWER, _) if y == Number(1.0) => Expr::Copy(x),
        (Func::MULTIPLY, _) if x == Number(1.0) => Expr::Copy(y),
        (Func::ADD | Func::SUBTRACT, _) if has_zero_factor(program, y) => Expr::Copy(x),
        (Func::ADD, _) if has_zero_factor(program, x) => Expr::Copy(y),
        (Func::DIVIDE, _) if y == Number(0.0) => {
            Expr::call(Func::MULTIPLY, &[x, Number(DIVISION_EPSILON.recip())])
        }
        (Func::INTERPOLATE, _) if a == Number(0.0) => Expr::Copy(x),
        (Func::INTERPOLATE, _) if a == Number(1.0) => Expr::Copy(y),
        (Func::INTERPOLATE | Func::MAXIMUM | Func::MINIMUM, _) if x == y => Expr::Copy(x),
        (Func::IF_EVERY, _) if y == a || matches!(x, Number(period) if period < 1.5) => {
            Expr::Copy(y)
        }
        (Func::IF_MATRIX | Func::IF_EMBEDDING | Func::IF_OUTPUT | Func::IF_FIRST_STEP, _)
            if x == y =>
        {
            Expr::Copy(x)
        }
        (Func::MATMUL, _) if is_identity(program, x) => Expr::Copy(y),
        (Func::MATMUL, _) if is_identity(program, y) => Expr::Copy(x),
        (Func::NEGATIVE, Some((Func::NEGATIVE, arg)))
        | (Func::RECIPROCAL, Some((Func::RECIPROCAL, arg))) => Expr::Copy(arg),
        (Func::SIGN, Some((Func::SIGN, _)))
        | (Func::ABS, Some((Func::ABS | Func::SQUARE | Func::SQRT, _))) => Expr::Copy(x),
        (Func::ABS | Func::SQUARE | Func::SQRT, Some((Func::ABS | Func::NEGATIVE, arg))) => {
            Expr::call(func, &[arg])
        }
        (Func::SQUARE, Some((Func::SQRT, arg))) => Expr::call(Func::ABS, &[arg]),
        _ => return None,
    })
}

/// Whether `arg` is an identity matrix, or the transpose of one.
fn is_identity(program: &Program, arg: Arg) -> bool {
    resolve_call(program, arg).is_some_and(|call| match call.func {
        Func::TRANSPOSE => is_identity(program, call.args[0]),
        func => func == Func::LEFT_IDENTITY || func == Func::RIGHT_IDENTITY,
    })
}

/// Returns `x` if `arg` is `square(x)`, `x ** 2` or `x * x`.
fn match_square(program: &Program, arg: Arg) -> Option<Arg> {
    let ResolvedCall {
        func,
        args: [x, y, _],
    } = resolve_call(program, arg)?;
    let is_square = match func {
        Func::SQUARE => true,
        Func::POWER => y == Number(2.0),
        Func::MULTIPLY => x == y,
        _ => false,
    };
    is_square.then_some(x)
}

/// Whether `arg` is `abs(x)` or the square root of the square of `x`.
fn is_absolute_value_of(program: &Program, arg: Arg, x: Arg) -> bool {
    resolve_call(program, arg).is_some_and(|call| match call.func {
        Func::ABS => call.args[0] == x,
        Func::SQRT => match_square(program, call.args[0]) == Some(x),
        _ => false,
    })
}

/// Whether `product` is 0, or a product with 0 among its factors.
fn has_zero_factor(program: &Program, product: Arg) -> bool {
    // A breadth-first search that visits each factor once. Recursion would take exponential time
    // when factors are shared.
    let mut factors = vec![product];
    let mut visited_count = 0;
    while let Some(&factor) = factors.get(visited_count) {
        if let Some(ResolvedCall {
            func: Func::MULTIPLY,
            args: [x, y, _],
        }) = resolve_call(program, factor)
        {
            for operand in [x, y] {
                if !factors.contains(&operand) {
                    factors.push(operand);
                }
            }
        }
        visited_count += 1;
    }
    factors.contains(&Number(0.0))
}

/// `func(input, constant)`, where `func` is `add` or `multiply` and `input` is a variable.
struct AffineStep {
    func: Func,
    input: Arg,
    constant: f32,
}

impl AffineStep {
    fn from_call(ResolvedCall { func, args }: ResolvedCall) -> Option<AffineStep> {
        let create_step = |func, input, constant| {
            Some(AffineStep {
                func,
                input,
                constant,
            })
        };
        match (func, args) {
            (
                Func::ADD | Func::MULTIPLY,
                [input @ Arg::Var(_), Number(constant), _]
                | [Number(constant), input @ Arg::Var(_), _],
            ) => create_step(func, input, constant),
            (Func::SUBTRACT, [input @ Arg::Var(_), Number(constant), _]) => {
                create_step(Func::ADD, input, -constant)
            }
            (Func::DIVIDE, [input @ Arg::Var(_), Number(constant), _]) => create_step(
                Func::MULTIPLY,
                input,
                Binary::Divide.evaluate(1.0, constant),
            ),
            (Func::NEGATIVE, [input @ Arg::Var(_), ..]) => create_step(Func::MULTIPLY, input, -1.0),
            _ => None,
        }
    }
}

/// Merges two consecutive additions of constants, or two consecutive multiplications by constants.
fn merge_affine_steps(program: &Program, call: ResolvedCall) -> Option<Expr> {
    let outer = AffineStep::from_call(call)?;
    let inner = AffineStep::from_call(resolve_call(program, outer.input)?)?;
    if inner.func != outer.func {
        return None;
    }
    let constant = outer
        .func
        .fold_constants([inner.constant, outer.constant, 0.0])?;
    Some(Expr::call(outer.func, &[inner.input, Number(constant)]))
}

/// Merges an interpolation between `interpolate(x, y, a)` and one of `x` and `y` into a single
/// interpolation between `x` and `y`.
fn merge_interpolations(program: &Program, call: ResolvedCall) -> Option<Expr> {
    let ResolvedCall {
        func: Func::INTERPOLATE,
        args: [first, second, Number(outer_weight)],
    } = call
    else {
        return None;
    };
    let merge = |inner: Arg, endpoint: Arg, endpoint_weight: f32| {
        let ResolvedCall {
            func: Func::INTERPOLATE,
            args: [x, y, Number(inner_weight)],
        } = resolve_call(program, inner)?
        else {
            return None;
        };
        // 0 if `endpoint` is `x`, and 1 if it is `y`.
        let endpoint_position = [x, y].iter().position(|&arg| arg == endpoint)? as f32;
        let weight = (1.0 - endpoint_weight) * inner_weight + endpoint_weight * endpoint_position;
        Some(Expr::call(Func::INTERPOLATE, &[x, y, Number(weight)]))
    };
    merge(first, second, outer_weight).or_else(|| merge(second, first, 1.0 - outer_weight))
}

/// Multiplies one constant factor of the product at `statement_index` into another, at any depth,
/// and sets it to 1. The step size, if it is a factor, receives the product.
fn merge_constant_factors(program: &Program, statement_index: usize) -> Option<Program> {
    let mut factors = find_constant_factors(program, program.statements[statement_index].target);
    factors.retain(|factor| factor.value != 1.0);
    factors.sort_by_key(|factor| !factor.has_name(STEP_SIZE));
    let [destination, source, ..] = &factors[..] else {
        return None;
    };
    let product = destination.value * source.value;
    if !product.is_finite() {
        return None;
    }
    let mut merged = program.clone();
    merged.set_constant(destination, product);
    merged.set_constant(source, 1.0);
    Some(merged)
}

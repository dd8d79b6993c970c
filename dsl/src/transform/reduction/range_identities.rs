//! Identities that hold on the values that an argument can have.

use super::emitter::Emitter;
use crate::analysis::dataflow::ResolvedCall;
use crate::ir::{Arg, Expr, Func};

/// The functions whose result has the sign of their argument.
const SIGN_PRESERVING_NAMES: [&str; 8] = [
    "tanh", "arctan", "sinh", "arcsinh", "cbrt", "expm1", "arcsin", "arctanh",
];
/// Each function, after the one that it undoes.
const INVERSE_NAMES: [[&str; 2]; 9] = [
    ["exp", "log"],
    ["exp2", "log2"],
    ["exp10", "log10"],
    ["expm1", "log1p"],
    ["arcsinh", "sinh"],
    ["sinh", "arcsinh"],
    ["arctan", "tan"],
    ["cube", "cbrt"],
    ["cbrt", "cube"],
];

pub(super) fn apply_range_identity(emitter: &mut Emitter) -> Option<Arg> {
    let Expr::Call(func, [x, y, _]) = emitter.get_statement().expr else {
        return None;
    };
    let [x_range, y_range] = [x, y].map(|arg| emitter.get_range(arg));
    match func {
        Func::MAXIMUM if x_range.low >= y_range.high => Some(x),
        Func::MAXIMUM if y_range.low >= x_range.high => Some(y),
        Func::MINIMUM if x_range.high <= y_range.low => Some(x),
        Func::MINIMUM if y_range.high <= x_range.low => Some(y),
        _ if func.arity() == 1 => simplify_composition(emitter, func, x),
        _ => None,
    }
}

/// Simplifies `func(arg)` by the call that computes `arg`.
fn simplify_composition(emitter: &mut Emitter, func: Func, arg: Arg) -> Option<Arg> {
    let inner = emitter.resolve_call(arg)?;
    let [input, limit, _] = inner.args;
    if INVERSE_NAMES.contains(&[inner.func.name, func.name]) {
        return Some(input);
    }
    let keeps_sign = SIGN_PRESERVING_NAMES.contains(&inner.func.name)
        || inner.func == Func::CLIP && emitter.get_range(limit).low > 0.0;
    if func == Func::SIGN && keeps_sign {
        return Some(emitter.emit_call(Func::SIGN, &[input]));
    }
    // A multiple of a sign has three values, on which any odd function is linear.
    let (sign, magnitude) = match inner {
        ResolvedCall {
            func: Func::MULTIPLY,
            args: [sign, Arg::Number(factor), _] | [Arg::Number(factor), sign, _],
        } => (sign, factor),
        _ => (arg, 1.0),
    };
    let evaluate = |x: f32| func.fold_constants([x, 0.0, 0.0]);
    let value = evaluate(magnitude).filter(|value| value.is_finite())?;
    let is_odd = evaluate(0.0) == Some(0.0) && evaluate(-magnitude) == Some(-value);
    (is_odd && emitter.resolve_call(sign)?.func == Func::SIGN)
        .then(|| emitter.emit_call(Func::MULTIPLY, &[sign, Arg::Number(value)]))
}

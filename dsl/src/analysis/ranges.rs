//! Interval analysis, which finds the calls whose arguments may leave their function's domain.

use crate::ir::function::{MAX_ARITY, RangeRule};
use crate::ir::{Arg, Expr, Func, Interval, Program, Var};

/// A bound with a greater magnitude is treated as infinite.
const MAX_FINITE_BOUND: f32 = 1e15;

/// A call whose result may be infinite or NaN.
pub(crate) struct DomainRisk {
    pub statement_index: usize,
    pub description: String,
}

/// Returns the domain risks of `program`, which must be in SSA form.
pub(crate) fn find_domain_risks(program: &Program) -> Vec<DomainRisk> {
    let ranges = infer_ranges(program);
    let statements = program.statements.iter().enumerate();
    statements
        .filter_map(|(statement_index, statement)| {
            let arg_ranges = get_arg_ranges(&statement.expr, &ranges);
            let description = describe_risk(statement.expr.func()?, arg_ranges)?;
            Some(DomainRisk {
                statement_index,
                description,
            })
        })
        .collect()
}

/// Returns the indices of the calls of `sqrt` and of logarithms whose argument may be negative.
pub(crate) fn find_implicit_absolute_values(program: &Program) -> Vec<usize> {
    let mut ranges = infer_parameter_ranges(program);
    let mut indices = Vec::new();
    for (index, statement) in program.statements.iter().enumerate() {
        let [x, ..] = get_arg_ranges(&statement.expr, &ranges);
        let min_argument = statement.expr.func().and_then(|func| match func {
            Func::SQRT => Some(0.0),
            Func::DIVIDE | Func::RECIPROCAL => None,
            _ => func.pole,
        });
        if min_argument.is_some_and(|min_argument| x.low < min_argument) {
            indices.push(index);
        }
        ranges[statement.target.index()] = infer_result_range(&statement.expr, &ranges);
    }
    indices
}

/// Returns the range of each variable over all steps. `program` must be in SSA form.
pub(crate) fn infer_ranges(program: &Program) -> Vec<Interval> {
    propagate_ranges(program, infer_parameter_ranges(program))
}

fn propagate_ranges(program: &Program, mut ranges: Vec<Interval>) -> Vec<Interval> {
    for statement in &program.statements {
        ranges[statement.target.index()] = infer_result_range(&statement.expr, &ranges);
    }
    ranges
}

/// Returns the range of each variable at the start of any step.
fn infer_parameter_ranges(program: &Program) -> Vec<Interval> {
    let mut ranges = vec![Interval::UNBOUNDED; program.variable_count()];
    ranges[Var::LR.index()] = Interval::new(0.0, 1.0);
    for state in program.states() {
        ranges[state.index()] = Interval::from_point(0.0);
    }
    loop {
        let final_ranges = propagate_ranges(program, ranges.clone());
        let mut has_widened = false;
        for (state_index, state) in program.states().enumerate() {
            let result = final_ranges[program.state_result(state_index).index()];
            let range = &mut ranges[state.index()];
            let widened = Interval::new(
                -widen_upper_bound(-range.low, -result.low),
                widen_upper_bound(range.high, result.high),
            );
            has_widened |= widened.low < range.low || widened.high > range.high;
            *range = widened;
        }
        if !has_widened {
            return ranges;
        }
    }
}

/// Returns the first of `bound`, 1 and infinity that is at least `value`.
fn widen_upper_bound(bound: f32, value: f32) -> f32 {
    if value <= bound {
        bound
    } else if value <= 1.0 {
        1.0
    } else {
        f32::INFINITY
    }
}

fn get_arg_ranges(expr: &Expr, ranges: &[Interval]) -> [Interval; MAX_ARITY] {
    std::array::from_fn(|arg_index| match expr.args().get(arg_index) {
        Some(Arg::Var(var)) => ranges[var.index()],
        Some(&Arg::Number(value)) => Interval::from_point(value),
        None => Interval::from_point(0.0),
    })
}

/// Returns the pole of `func` if the range of its last argument contains it.
fn find_reachable_pole(func: Func, arg_ranges: [Interval; MAX_ARITY]) -> Option<f32> {
    func.pole
        .filter(|&pole| arg_ranges[func.arity() - 1].contains(pole))
}

fn describe_risk(func: Func, arg_ranges @ [x, y, _]: [Interval; MAX_ARITY]) -> Option<String> {
    if let Some(Interval { low, high }) = func.domain
        && (x.low < low || x.high > high)
    {
        return Some(format!(
            "not finite outside [{low:.0}, {high:.0}], and its argument lies in [{}, {}]",
            x.low, x.high
        ));
    }
    match (func, find_reachable_pole(func, arg_ranges)) {
        (Func::DIVIDE, Some(_)) => {
            Some("its divisor can change sign, and so cancel the epsilon".into())
        }
        (_, Some(pole)) => Some(format!("infinite where its argument is {pole}")),
        (Func::POWER, _) if x.low < 0.0 && (y.low != y.high || y.low.fract() != 0.0) => {
            Some("NaN where its base is negative".into())
        }
        (Func::POWER, _) if x.contains(0.0) && y.low < 0.0 => {
            Some("infinite where its base is 0".into())
        }
        _ => None,
    }
}

fn infer_result_range(expr: &Expr, ranges: &[Interval]) -> Interval {
    let arg_ranges @ [x, ..] = get_arg_ranges(expr, ranges);
    let Some(func) = expr.func() else { return x };
    match (func, func.range_rule) {
        _ if func.get_selector().is_some() => {
            let [first, second] = func.get_branches(&arg_ranges);
            first.union(second)
        }
        (Func::MULTIPLY, _) if expr.args()[0] == expr.args()[1] => {
            Interval::new(0.0, x.low.abs().max(x.high.abs()).powi(2))
        }
        (Func::DIVIDE | Func::RECIPROCAL, _) if find_reachable_pole(func, arg_ranges).is_some() => {
            Interval::UNBOUNDED
        }
        (_, RangeRule::Fixed(range)) => range,
        (_, RangeRule::SameAsInput) => x,
        (_, RangeRule::PiecewiseMonotonic) => evaluate_at_critical_points(func, arg_ranges),
    }
}

/// Returns the hull of the values of `func` at all combinations of its arguments' critical points.
fn evaluate_at_critical_points(func: Func, arg_ranges: [Interval; MAX_ARITY]) -> Interval {
    // Outside its domain a function either overflows, which is part of its range, or returns NaN,
    // which is not.
    let is_nan_at = |x: f32| func.fold_constants([x; MAX_ARITY]).is_some_and(f32::is_nan);
    let defined_range = match func.domain {
        Some(domain) if is_nan_at(domain.low - 1.0) || is_nan_at(domain.high + 1.0) => domain,
        _ => Interval::UNBOUNDED,
    };
    let [x_points, y_points, a_points] = arg_ranges.map(list_critical_points);
    let mut hull = Interval::new(f32::INFINITY, f32::NEG_INFINITY);
    for x in x_points.map(|x| x.clamp(defined_range.low, defined_range.high)) {
        for y in y_points {
            for value in a_points
                .into_iter()
                .filter_map(|a| func.fold_constants([x, y, a]))
            {
                let is_infinite = value.abs() > MAX_FINITE_BOUND;
                let value = if is_infinite {
                    value * f32::INFINITY
                } else {
                    value
                };
                hull = hull.union(Interval::from_point(value));
            }
        }
    }
    if hull.low <= hull.high {
        hull
    } else {
        Interval::UNBOUNDED
    }
}

/// Returns the bounds of `range` and its points closest to 0 and to -1. The largest finite floats
/// replace infinities, so that a product with 0 is 0.
fn list_critical_points(Interval { low, high }: Interval) -> [f32; 4] {
    [
        low,
        high,
        0f32.max(low).min(high),
        (-1f32).max(low).min(high),
    ]
    .map(|x| x.clamp(f32::MIN, f32::MAX))
}

//! Makes a program behave on a small model as it would on a larger one.
//!
//! Each result that grows with the size of a tensor, or of the model, is multiplied by that growth.
//! The elements of the weights and gradients are assumed to keep their magnitudes. A square value is
//! treated as an operator, whose size is that of its eigenvalues.

use super::ssa::convert_to_ssa;
use crate::analysis::dataflow::{find_defining_expr, infer_variable_types};
use crate::ir::{Arg, Axis, Expr, Func, PerRole, Program, Statement, TensorRole, Type};

const NORM: Func = Func::from_const_name("norm");
const RMS: Func = Func::from_const_name("rms");
const MEAN: Func = Func::from_const_name("mean");
const GLOBAL_NORM: Func = Func::from_const_name("global_norm");
const DOT: Func = Func::from_const_name("dot");
const FAN_IN: Func = Func::from_const_name("fan_in");
const FAN_OUT: Func = Func::from_const_name("fan_out");
const ORTHOGONALIZE: Func = Func::from_const_name("orthogonalize");

/// The ratios of a large model's sizes to a small one's.
#[derive(Clone, Copy, Debug)]
pub struct ModelGrowth {
    /// The ratio of the widths.
    pub width: f32,
    /// The ratio of the rows of the embeddings and of the output layer.
    pub vocabulary_size: f32,
    /// The ratio of the numbers of parameters.
    pub parameter_count: f32,
}

impl ModelGrowth {
    fn get_axis_growth(self, role: TensorRole, axis: Axis) -> f32 {
        match (role, axis) {
            (TensorRole::Embedding | TensorRole::Output, Axis::Rows) => self.vocabulary_size,
            (TensorRole::Vector, Axis::Columns) => 1.0,
            _ => self.width,
        }
    }
}

/// Returns a program whose steps on a model have about the size that those of `program` have on a
/// model that is larger by `growth`.
pub fn emulate_growth(program: &Program, growth: ModelGrowth) -> Program {
    let original = convert_to_ssa(program);
    let types = infer_variable_types(&original);
    // The new statements follow a copy of the old ones, which keeps new variables distinct.
    let mut grown = original.clone();
    for &Statement {
        target, mut expr, ..
    } in &original.statements
    {
        if let Expr::Call(Func::CLIP, [x, limit, _]) = expr {
            let shrinkage = Arg::Number(growth.parameter_count.sqrt().recip());
            let limit = grown.append_call(Func::MULTIPLY, &[limit, shrinkage]);
            expr = Expr::call(Func::CLIP, &[x, Arg::Var(limit)]);
        }
        grown.statements.push(Statement::new(target, expr));
        let factors =
            PerRole::from_fn(|role| estimate_growth(&original, &types, expr, role, growth));
        if factors.values().any(|&factor| factor != 1.0) {
            let mut factor = Arg::Number(factors[TensorRole::Vector]);
            for (selector, role) in [
                (Func::IF_OUTPUT, TensorRole::Output),
                (Func::IF_EMBEDDING, TensorRole::Embedding),
                (Func::IF_MATRIX, TensorRole::Matrix),
            ] {
                // A scalar has one factor, and must stay a scalar.
                if factors[role] != factors[TensorRole::Vector] {
                    factor = Arg::Var(
                        grown.append_call(selector, &[Arg::Number(factors[role]), factor]),
                    );
                }
            }
            let expr = Expr::call(Func::MULTIPLY, &[Arg::Var(target), factor]);
            grown.statements.push(Statement::new(target, expr));
        }
    }
    grown.statements.drain(..original.statements.len());
    grown
}

/// Returns the factor by which the result of `expr` grows for `role`, beyond the growth of its
/// arguments. `types` has the types of the variables of `program`.
fn estimate_growth(
    program: &Program,
    types: &[Type],
    expr: Expr,
    role: TensorRole,
    growth: ModelGrowth,
) -> f32 {
    let Expr::Call(func, [x, y, _]) = expr else {
        return 1.0;
    };
    let get_type = |arg: Arg| arg.as_var().map_or(Type::Scalar, |var| types[var.index()]);
    let [rows, columns] = get_type(x)
        .axes()
        .map(|axis| growth.get_axis_growth(role, axis));
    let is_square = get_type(x).is_square();
    let has_signless_elements = || {
        let definition = x.as_var().and_then(|var| find_defining_expr(program, var));
        matches!(
            definition.and_then(Expr::func),
            Some(Func::ABS | Func::SQUARE | Func::SQRT)
        )
    };
    match func {
        FAN_OUT => rows,
        FAN_IN => columns,
        GLOBAL_NORM => growth.parameter_count.sqrt(),
        DOT => growth.parameter_count,
        // These return elements of magnitude 1, whatever the side.
        Func::SIGN | ORTHOGONALIZE if is_square => rows.sqrt(),
        NORM if is_square => rows.sqrt(),
        NORM => (rows * columns).sqrt(),
        RMS if is_square => rows.sqrt().recip(),
        MEAN if is_square && has_signless_elements() => rows.sqrt().recip(),
        MEAN if is_square => rows.recip(),
        Func::MATMUL if !is_square && !get_type(y).is_square() => columns,
        _ => 1.0,
    }
}

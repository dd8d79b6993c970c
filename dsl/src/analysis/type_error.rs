//! Type errors, and their wording.

use crate::ir::{Func, Program, Type, TypeSet, Var};

/// The compiler generates code for each combination of branches that occurs.
pub(super) const MAX_PERIODIC_SELECTOR_COUNT: usize = 32;

/// The reason why a statement or a result does not type-check.
#[derive(Debug)]
pub(crate) enum TypeError {
    UnassignedVariable,
    ArgumentMismatch {
        func: Func,
        arg_index: usize,
        actual_type: Type,
    },
    /// Two arguments of `func` have shapes that it cannot combine.
    ShapeMismatch {
        func: Func,
        types: [Type; 2],
    },
    TooManyPeriodicSelectors,
    ResultMismatch {
        /// `None` for the update and the evaluation weights.
        state_index: Option<usize>,
        expected_type: Type,
        actual_type: Type,
    },
}

/// A statement or a result of a program, by its index.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Location {
    Statement(usize),
    Result(usize),
}

#[derive(Debug)]
pub(crate) struct LocatedTypeError {
    pub location: Location,
    pub error: TypeError,
}

impl TypeError {
    /// Returns the cause, in terms of the names of `program`.
    pub fn format_message(&self, program: &Program) -> String {
        let spell = |func: Func| func.operator.unwrap_or(func.name);
        match *self {
            TypeError::UnassignedVariable => "a variable is read before it is assigned".into(),
            TypeError::ArgumentMismatch {
                func,
                arg_index,
                actual_type,
            } => {
                let expected = match func.parameter_types[arg_index] {
                    TypeSet::Constant => "a constant",
                    TypeSet::Scalar => "scalar",
                    TypeSet::Any | TypeSet::NotMatrix => "scalar or per-tensor",
                    TypeSet::Matrix => "a matrix",
                    TypeSet::Full => "full (R x C)",
                    TypeSet::Square => "left (R x R) or right (C x C)",
                };
                let actual = match func.parameter_types[arg_index] {
                    TypeSet::Constant => "a value that can change".into(),
                    _ => actual_type.format_with_shape(),
                };
                let position = arg_index + 1;
                format!(
                    "argument {position} of `{}` must be {expected}, got {actual}",
                    spell(func)
                )
            }
            TypeError::ShapeMismatch { func, types } => {
                let [x, y] = types.map(Type::format_with_shape);
                format!("`{}` cannot combine the shapes {x} and {y}", spell(func))
            }
            TypeError::TooManyPeriodicSelectors => {
                format!("a program calls `if_every` at most {MAX_PERIODIC_SELECTOR_COUNT} times")
            }
            TypeError::ResultMismatch {
                state_index,
                expected_type,
                actual_type,
            } => {
                let [expected, actual] = [expected_type, actual_type].map(Type::format_with_shape);
                match state_index {
                    Some(index) => format!(
                        "the state `{}` is used as {expected}, but {actual} is returned for it",
                        program.names[Var::from_state_index(index).index()]
                    ),
                    None => format!(
                        "the update and the evaluation weights must be {expected}, got {actual}"
                    ),
                }
            }
        }
    }

    /// Returns the fix, in terms of the names of `program`.
    pub fn format_help(&self, program: &Program) -> String {
        let g = &program.names[Var::G.index()];
        match *self {
            TypeError::UnassignedVariable => "assign it first".into(),
            TypeError::ArgumentMismatch {
                func,
                arg_index,
                actual_type,
            } => match func.parameter_types[arg_index] {
                TypeSet::Constant => "pass a number, or a named constant".into(),
                TypeSet::Scalar => "pass one number, such as a constant or `global_norm(x)`".into(),
                TypeSet::Any | TypeSet::NotMatrix => {
                    "pass a constant, or a reduction such as `rms(x)`".into()
                }
                TypeSet::Square => {
                    format!("pass a square value, such as `{g} @ {g}.T` or `{g}.T @ {g}`")
                }
                TypeSet::Matrix if func == Func::MATMUL => "multiply by a number with `*`".into(),
                TypeSet::Full if actual_type.is_matrix() => {
                    "sums over all tensors take full values; for one tensor, use `norm` or `mean`"
                        .into()
                }
                TypeSet::Matrix | TypeSet::Full => {
                    "pass a value with one number for each weight, such as the gradient".into()
                }
            },
            TypeError::ShapeMismatch { func, types } if func == Func::MATMUL => {
                let fix = match types.map(Type::is_square) {
                    [false, false] => "transpose one operand",
                    [true, true] => "multiply left by left, or right by right",
                    _ => "swap or transpose the operands",
                };
                format!(
                    "the columns of the first operand must match the rows of the second: {fix}, as in \
                     `{g} @ {g}.T @ {g}`"
                )
            }
            TypeError::ShapeMismatch { types, .. } => {
                let fix = match types.map(Type::is_square) {
                    [false, false] => "transpose one with `.T`".into(),
                    [true, true] => format!("`{g} @ {g}.T` is left, and `{g}.T @ {g}` is right"),
                    _ => "write a matrix product with `@`".into(),
                };
                format!(
                    "both operands must have one shape, and a tensor's R never counts as its C; {fix}"
                )
            }
            TypeError::TooManyPeriodicSelectors => "select several values with one call".into(),
            TypeError::ResultMismatch {
                state_index: Some(_),
                ..
            } => {
                "return the states in the order of the parameters, each with the shape of its uses"
                    .into()
            }
            TypeError::ResultMismatch { actual_type, .. } => match actual_type {
                Type::Transposed => "transpose it with `.T`".into(),
                Type::Left => format!("multiply it by a full value, as in `x @ {g}`"),
                Type::Right => format!("multiply it by a full value, as in `{g} @ x`"),
                _ => format!("multiply it by a full value such as `{g}`"),
            },
        }
    }
}

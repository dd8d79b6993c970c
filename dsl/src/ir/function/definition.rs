//! The definition of a function: one row of the table.

use super::builder::{OperationBuilder, ValueId};
use crate::ir::interval::Interval;
use crate::ir::role::TensorRole;
use crate::ir::types::{Extent, Type, TypeSet};
use kernels::matrix_ops::MatrixKernel;
use kernels::{Binary, Unary};
use serde::Serialize;

/// The maximum number of parameters of a function.
pub(crate) const MAX_ARITY: usize = 3;

/// The set to which a function belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FunctionSet {
    /// The functions of Chen et al., "Symbolic Discovery of Optimization Algorithms".
    Paper,
    /// The functions that this language adds.
    Extended,
    /// The functions that mutation inserts only if they are requested by name.
    Explicit,
}

/// How the type of a result follows from the types of the arguments.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ReturnType {
    Fixed(Type),
    /// The widest of this type and the arguments' types. All matrices must have one shape.
    Widest(Type),
    /// The type of the arguments that are matrices, which must have one shape.
    SameMatrix,
    Transpose,
    Product,
}

/// The condition under which a selector picks the first of its two branches.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Selector {
    Role(TensorRole),
    FirstStep,
    /// The steps 1, 1 + k, 1 + 2k and so on, where k is the call's first argument.
    Periodic,
}

/// How a function is computed.
#[derive(Clone, Copy)]
pub(crate) enum Implementation {
    Constant(f32),
    Unary(Unary),
    Binary(Binary),
    Interpolate,
    Matrix(MatrixKernel),
    /// One of the last two arguments. The other is not computed.
    Select(Selector),
    /// Built from primitive operations on the arguments.
    Composite(fn(&mut dyn OperationBuilder, [ValueId; MAX_ARITY]) -> ValueId),
}

/// How the range of a result follows from the ranges of the arguments.
#[derive(Clone, Copy)]
pub(crate) enum RangeRule {
    /// The extrema are at the bounds of the arguments' ranges, at 0 or at -1.
    PiecewiseMonotonic,
    /// The range does not depend on the arguments.
    Fixed(Interval),
    /// The range is that of the first argument, as for a mean.
    SameAsInput,
}

/// The definition of a function. A `Func` dereferences to it.
pub struct Function {
    /// The stable identifier in hashes and stored programs.
    pub(super) opcode: u8,
    /// The name in source text.
    pub name: &'static str,
    /// A shorter name that the parser also accepts.
    pub alias: Option<&'static str>,
    /// The infix operator, if there is one.
    pub operator: Option<&'static str>,
    /// The set to which the function belongs.
    pub set: FunctionSet,
    /// Whether the first two arguments can be swapped.
    pub is_commutative: bool,
    /// The time for each weight in units of one addition, at the size of a proxy task.
    pub cost: f32,
    /// A one-line description for users, in terms of the parameters.
    pub description: &'static str,
    pub(crate) parameter_types: &'static [TypeSet],
    /// The names of the parameters in `description` and in signatures.
    pub(super) parameter_names: [&'static str; MAX_ARITY],
    pub(crate) return_type: ReturnType,
    /// Whether the result depends on a sum over all tensors.
    pub(crate) is_global_reduction: bool,
    pub(crate) implementation: Implementation,
    /// A Python expression for one tensor, in `x`, `y` and `a`, or empty for `np.NAME(x)`. `np` is
    /// `torch` or `jax.numpy`, and `xx`, `xy` and `yy` are dot products over all tensors.
    pub(crate) python_template: &'static str,
    /// A LaTeX expression in `#1`, `#2` and `#3`, or empty for `\operatorname{NAME}`.
    pub(crate) latex_template: &'static str,
    /// The first arguments for which the result is finite, unless it is finite for all.
    pub(crate) domain: Option<Interval>,
    /// The value of the last argument at which the result is infinite.
    pub(crate) pole: Option<f32>,
    pub(crate) range_rule: RangeRule,
    /// The name that a simplified program gives to a result that is a matrix.
    pub(crate) result_name: &'static str,
    /// The name that a simplified program gives to a constant first argument, and to a later one.
    pub(crate) constant_names: [&'static str; 2],
}

impl Function {
    /// Returns the number of parameters.
    pub fn arity(&self) -> usize {
        self.parameter_types.len()
    }

    /// Returns a call with the parameters' names, such as `dot(x, y)`.
    pub fn format_signature(&self) -> String {
        let parameter_names = &self.parameter_names[..self.arity()];
        format!("{}({})", self.name, parameter_names.join(", "))
    }

    /// Returns the type of the result. `arg_types` is padded with [`Type::Scalar`], and is not
    /// checked.
    pub(crate) fn infer_result_type(&self, arg_types @ [x, y, _]: [Type; MAX_ARITY]) -> Type {
        match self.return_type {
            ReturnType::Fixed(result_type) => result_type,
            ReturnType::Widest(narrowest) => arg_types.into_iter().fold(narrowest, Type::max),
            ReturnType::SameMatrix => arg_types.into_iter().fold(Type::Full, Type::max),
            ReturnType::Transpose => Type::from_axes([x.axes()[1], x.axes()[0]]),
            ReturnType::Product => Type::from_axes([x.axes()[0], y.axes()[1]]),
        }
    }

    /// Returns the stored shape of a result of `result_type`. `arg_extent` is the union of the
    /// arguments' extents.
    pub(crate) fn infer_result_extent(&self, result_type: Type, arg_extent: Extent) -> Extent {
        let whole = Extent::from_type(result_type);
        match self.implementation {
            _ if !result_type.is_matrix() => Extent::SINGLE,
            Implementation::Matrix(MatrixKernel::RowMeans) => Extent {
                columns: None,
                ..whole
            },
            Implementation::Matrix(MatrixKernel::ColumnMeans) => Extent {
                rows: None,
                ..whole
            },
            Implementation::Matrix(MatrixKernel::Transpose) => arg_extent.transpose(),
            Implementation::Matrix(_) | Implementation::Composite(_) => whole,
            _ => arg_extent,
        }
    }

    /// Returns the condition, if this is a selector.
    pub(crate) fn get_selector(&self) -> Option<Selector> {
        match self.implementation {
            Implementation::Select(selector) => Some(selector),
            _ => None,
        }
    }

    /// Returns the two branches among the `args` of a selector.
    pub(crate) fn get_branches<T: Copy>(&self, args: &[T]) -> [T; 2] {
        [args[self.arity() - 2], args[self.arity() - 1]]
    }

    /// Whether a call can take or return a matrix that is not full, even if `w`, `g` and all states
    /// are full.
    pub(crate) fn involves_other_shapes(&self) -> bool {
        match self.return_type {
            ReturnType::Fixed(result_type) => result_type > Type::Full,
            ReturnType::Transpose | ReturnType::Product => true,
            _ => self.parameter_types.contains(&TypeSet::Square),
        }
    }

    /// Whether each element of the result depends only on the same element of the arguments.
    pub(crate) fn is_elementwise(&self) -> bool {
        !matches!(
            self.implementation,
            Implementation::Matrix(_) | Implementation::Select(_) | Implementation::Composite(_)
        )
    }

    /// Whether the result is the same for `x` and for `-x`.
    pub(crate) fn is_even(&self) -> bool {
        match self.implementation {
            Implementation::Unary(function) => function.evaluate(0.5) == function.evaluate(-0.5),
            _ => matches!(self.range_rule, RangeRule::Fixed(Interval { low: 0.0, .. })),
        }
    }

    /// Evaluates the function on constant arguments. Returns `None` if the result also depends on
    /// the tensors or on the step.
    pub(crate) fn fold_constants(&self, [x, y, a]: [f32; MAX_ARITY]) -> Option<f32> {
        match self.implementation {
            Implementation::Constant(value) => Some(value),
            Implementation::Unary(function) => Some(function.evaluate(x)),
            Implementation::Binary(function) => Some(function.evaluate(x, y)),
            Implementation::Interpolate => Some((1.0 - a) * x + a * y),
            Implementation::Matrix(_)
            | Implementation::Select(_)
            | Implementation::Composite(_) => None,
        }
    }
}

//! The lowered representation: the primitive operations of one step, for one tensor role.

use crate::ir::function::{ScalarFunction, ValueId};
use crate::ir::{Axis, Extent};
use arrayvec::ArrayVec;
use kernels::matrix_ops::MatrixKernel;
use kernels::{Binary, Unary};

/// The operands of an operation. They are stored inline because a search compiles every mutant
/// several times.
pub(crate) type OperandList = ArrayVec<ValueId, 4>;

/// An array that exists outside a step.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Stream {
    Weights,
    Gradients,
    /// The state with this index in the graph.
    State(usize),
    EvaluationWeights,
    /// The update, which a recording optimizer keeps.
    Update,
}

/// An array operand of a matrix kernel.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixArgument {
    pub value: ValueId,
    pub is_transposed: bool,
}

#[derive(Clone, Copy, Debug)]
pub(crate) enum Operation {
    /// The contents of a stream at the start of the step.
    Load(Stream),
    Constant(f32),
    Schedule,
    StepNumber,
    StepCount,
    Length(Axis),
    Unary(Unary, ValueId),
    Binary(Binary, ValueId, ValueId),
    /// `x * x_factor + y * y_factor`, where the factors are scalars.
    WeightedSum {
        x: ValueId,
        y: ValueId,
        x_factor: ValueId,
        y_factor: ValueId,
    },
    /// `x + input * factor`, where `input` is `w` or `g`, and `factor` is a scalar.
    AddScaled {
        x: ValueId,
        input: ValueId,
        factor: ValueId,
    },
    /// A copy, which stays valid when the state that it came from is overwritten. A scalar is
    /// broadcast if the copy is an array.
    Copy(ValueId),
    /// The only element of an array, as a scalar.
    Element(ValueId),
    /// The sum of an array.
    TensorSum(ValueId),
    /// The sum of a scalar over all tensors. `index` identifies it across roles.
    GlobalSum {
        term: ValueId,
        index: usize,
    },
    Matrix {
        kernel: MatrixKernel,
        arrays: [Option<MatrixArgument>; 2],
        scalars: [Option<ValueId>; 2],
    },
    /// A function of two scalars.
    ScalarFunction(ScalarFunction, ValueId, ValueId),
}

impl Operation {
    pub fn operands(&self) -> OperandList {
        match *self {
            Self::Load(_)
            | Self::Constant(_)
            | Self::Schedule
            | Self::StepNumber
            | Self::StepCount
            | Self::Length(_) => OperandList::new(),
            Self::Unary(_, x)
            | Self::Copy(x)
            | Self::Element(x)
            | Self::TensorSum(x)
            | Self::GlobalSum { term: x, .. } => OperandList::from_iter([x]),
            Self::Binary(_, x, y) | Self::ScalarFunction(_, x, y) => OperandList::from_iter([x, y]),
            Self::AddScaled { x, input, factor } => OperandList::from_iter([x, input, factor]),
            Self::WeightedSum {
                x,
                y,
                x_factor,
                y_factor,
            } => [x, y, x_factor, y_factor].into(),
            Self::Matrix {
                arrays, scalars, ..
            } => {
                let arrays = arrays.into_iter().flatten().map(|array| array.value);
                arrays.chain(scalars.into_iter().flatten()).collect()
            }
        }
    }

    /// Whether the operation needs its whole operand, and so runs between two passes.
    pub fn is_barrier(&self) -> bool {
        matches!(
            self,
            Self::Element(_) | Self::TensorSum(_) | Self::Matrix { .. }
        )
    }
}

/// The position of a pass in a step. A tensor runs all passes of a phase before the next tensor
/// starts, and all tensors finish a phase before the next, because it ends in a global sum.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct PassId {
    pub phase: usize,
    pub level: usize,
}

pub(crate) struct Value {
    pub operation: Operation,
    /// The shape of an array, or `None` for a scalar.
    pub extent: Option<Extent>,
    /// Whether this is a scalar that is equal for all tensors.
    pub is_uniform: bool,
    /// The first pass in which the value is available.
    pub first_pass: PassId,
}

/// An assignment of an array to a stream of the same extent, at the end of a step.
#[derive(Clone, Copy)]
pub(crate) struct StreamStore {
    pub stream: Stream,
    pub value: ValueId,
}

pub(crate) struct LoweredProgram {
    /// In topological order, indexed by [`ValueId`].
    pub values: Vec<Value>,
    /// The array to subtract from the weights, if any.
    pub applied_update: Option<ValueId>,
    pub stores: Vec<StreamStore>,
}

impl LoweredProgram {
    pub fn is_array(&self, id: ValueId) -> bool {
        self.values[id].extent.is_some()
    }
}

//! The compiler's output. It is independent of the tensors' sizes and addresses.

use super::operation::{Stream, Value};
use crate::ir::Extent;
use crate::ir::function::ValueId;
use kernels::machine::Op;
use kernels::matrix_ops::MatrixKernel;

/// The index of a buffer in its plan.
pub(crate) type BufferId = usize;

/// The memory of one array of one tensor.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Buffer {
    Stream(Stream),
    /// Holds intermediate values within a phase, so all tensors can share its memory.
    Shared(Extent),
    /// Holds an intermediate value from one phase to a later one.
    Private(Extent),
}

/// Instructions that run over arrays of one extent. A slot `Slot::stream(i)` stands for the buffer
/// `i`, a temporary for the block of a value, and a scalar's index for a value.
pub(crate) struct TapeCode {
    pub extent: Extent,
    pub ops: Vec<Op>,
}

/// An array in a buffer.
#[derive(Clone, Copy)]
pub(crate) struct ArrayLocation {
    pub buffer: BufferId,
    pub extent: Extent,
    pub is_transposed: bool,
}

/// An operation on whole arrays.
pub(crate) enum Call {
    /// Finishes a sum that the tapes have accumulated in the temporary block of this value.
    FinishSum(ValueId),
    ReadElement {
        source: BufferId,
        result: ValueId,
    },
    Matrix {
        kernel: MatrixKernel,
        arrays: [Option<ArrayLocation>; 2],
        scalars: [Option<ValueId>; 2],
        result: ArrayLocation,
    },
}

/// One pass over a tensor. Its parts run in the order of the fields.
#[derive(Default)]
pub(crate) struct Pass {
    /// The scalars that differ between tensors.
    pub scalars: Vec<ValueId>,
    pub tapes: Vec<TapeCode>,
    pub calls: Vec<Call>,
}

/// A tensor's term of the global sum `index`.
pub(crate) struct SumTerm {
    pub index: usize,
    pub value: ValueId,
}

/// The part of a step between two global sums.
#[derive(Default)]
pub(crate) struct Phase {
    /// The scalars that are equal for all tensors, and are evaluated once.
    pub uniform_scalars: Vec<ValueId>,
    pub passes: Vec<Pass>,
    pub sum_terms: Vec<SumTerm>,
}

/// The compiled step for one tensor role.
pub(crate) struct Plan {
    pub values: Vec<Value>,
    pub buffers: Vec<Buffer>,
    pub phases: Vec<Phase>,
}

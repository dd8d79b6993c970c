//! The nodes of a graph.

use crate::ir::function::MAX_ARITY;
use crate::ir::{Func, Type, Var};

/// The index of a node in its graph.
pub(crate) type NodeId = u16;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Node {
    /// The incoming value of a parameter.
    Input(Var),
    /// The bits of an `f32`.
    Constant(u32),
    /// The arguments are earlier nodes. Those past the function's arity are 0.
    Call(Func, [NodeId; MAX_ARITY]),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct NodeType {
    /// A state that is not a matrix may count as full, as may the values that depend on it.
    pub value_type: Type,
    /// Whether the vector kernels compute the value. They do for matrices, and for every
    /// element-wise function of a state, so that a state's type does not affect rounding.
    pub is_array: bool,
}

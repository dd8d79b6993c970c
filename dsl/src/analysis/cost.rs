//! The cost models of an optimizer step: its time on a proxy task, and its operations and memory on
//! given tensors.

use super::graph::{Graph, Node};
use super::storage::{RoleStorage, Storage};
use super::usage::{StepSet, Usage, list_operands, pair_with_all_roles};
use crate::ir::function::Implementation;
use crate::ir::{Extent, Func, PerRole, TensorRole, TensorSpec};
use kernels::matrix_ops::MatrixKernel;
use serde::{Deserialize, Serialize};

/// The time of AdamW's update of one weight, in operations of a matrix product.
pub const FLOPS_PER_COST_UNIT: f64 = 70.0;
/// The cost of AdamW's step, in the units of `Function::cost`.
const ADAMW_COST: f32 = 24.0;
/// The cost of subtracting the update from the weights.
const APPLY_UPDATE_COST: f32 = 3.0;

/// The most expensive kind of operation that a program has, in ascending order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CostClass {
    /// Element-wise functions, norms, and the statistics of rows and columns, as in AdamW.
    Elementwise,
    /// Also `orthogonalize`, as in Muon.
    Orthogonalized,
    /// Also square matrices, as in SOAP.
    Preconditioned,
}

impl CostClass {
    /// Every variant.
    pub const ALL: [CostClass; 3] = [
        CostClass::Elementwise,
        CostClass::Orthogonalized,
        CostClass::Preconditioned,
    ];

    /// Returns the class of `graph`.
    pub fn new(graph: &Graph) -> CostClass {
        let is_orthogonalization = |node: &Node| matches!(node, Node::Call(Func::ORTHOGONALIZE, _));
        if graph.has_square_values() {
            CostClass::Preconditioned
        } else if graph.nodes.iter().any(is_orthogonalization) {
            CostClass::Orthogonalized
        } else {
            CostClass::Elementwise
        }
    }

    /// Returns the name that reports show.
    pub fn name(self) -> &'static str {
        match self {
            CostClass::Elementwise => "element-wise",
            CostClass::Orthogonalized => "orthogonalized",
            CostClass::Preconditioned => "preconditioned",
        }
    }
}

/// Returns the estimated time of one step relative to AdamW's, for the most expensive tensor role
/// and at the size of a proxy task.
pub fn estimate_cost(graph: &Graph) -> f32 {
    let state_results = graph.states.iter().map(|state| state.result);
    let roots = pair_with_all_roles(state_results.chain(graph.outputs()));
    let usage = Usage::new(graph, StepSet::Average, roots);
    let mut costs = PerRole::from_fn(|_| APPLY_UPDATE_COST);
    for (node_index, node) in graph.nodes.iter().enumerate() {
        if let Node::Call(func, args) = node
            && args[..func.arity()]
                .iter()
                .any(|&arg| graph.types[arg as usize].is_array)
        {
            for role in TensorRole::ALL {
                costs[role] += func.cost * usage.get_fraction(node_index, role);
            }
        }
    }
    costs.values().copied().fold(0.0, f32::max) / ADAMW_COST
}

/// What a program needs for a model, divided by the model's number of parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ResourceEstimate {
    /// The floating-point operations of an average step.
    pub flops_per_parameter: f64,
    /// The float32 states and evaluation weights that are kept between steps.
    pub state_bytes_per_parameter: f64,
}

/// Estimates the operations and the memory of `graph` on a model that consists of `tensors`.
pub fn estimate_resources(graph: &Graph, tensors: &[TensorSpec]) -> ResourceEstimate {
    let storage = Storage::new(graph);
    let usage = storage.compute_usage(graph, StepSet::Average, true);
    let mut parameter_count = 0.0;
    let mut flop_count = 0.0;
    let mut state_element_count = 0.0;
    for equal_tensors in tensors.chunk_by(|a, b| a == b) {
        let tensor = &equal_tensors[0];
        let tensor_count = equal_tensors.len() as f64;
        parameter_count += tensor_count * tensor.shape().element_count() as f64;
        state_element_count += tensor_count * storage.count_elements(tensor) as f64;
        for node_index in (0..graph.nodes.len()).filter(|&index| usage.is_live(index, tensor.role))
        {
            let fraction = f64::from(usage.get_fraction(node_index, tensor.role));
            let node_flops = count_flops(graph, node_index, tensor, &storage.roles[tensor.role]);
            flop_count += tensor_count * fraction * node_flops;
        }
    }
    ResourceEstimate {
        // Subtracting the update takes one more operation.
        flops_per_parameter: flop_count / parameter_count + 1.0,
        state_bytes_per_parameter: state_element_count * size_of::<f32>() as f64 / parameter_count,
    }
}

/// Counts the operations of one node for `tensor`. An element-wise function counts as one, and the
/// matrix functions count as their textbook algorithms.
fn count_flops(
    graph: &Graph,
    node_index: usize,
    tensor: &TensorSpec,
    storage: &RoleStorage,
) -> f64 {
    let node @ Node::Call(func, _) = graph.nodes[node_index] else {
        return 0.0;
    };
    let get_lengths = |extent| {
        let shape = tensor.resolve_extent(extent);
        [shape.row_count as f64, shape.column_count as f64]
    };
    let [result_rows, result_columns] = get_lengths(storage.node_extents[node_index]);
    let result_size = result_rows * result_columns;
    let operands = list_operands(graph, node, tensor.role, StepSet::All);
    let Some(&first_operand) = operands.first() else {
        return 0.0;
    };
    let [rows, columns] = get_lengths(Extent::from_type(
        graph.types[first_operand as usize].value_type,
    ));
    match func.implementation {
        Implementation::Constant(_) | Implementation::Select(_) => 0.0,
        Implementation::Unary(_) | Implementation::Binary(_) => result_size,
        Implementation::Interpolate => 3.0 * result_size,
        Implementation::Composite(_) => 2.0 * rows * columns,
        Implementation::Matrix(kernel) => match kernel {
            MatrixKernel::Broadcast | MatrixKernel::Transpose | MatrixKernel::Identity => 0.0,
            MatrixKernel::RowMeans | MatrixKernel::ColumnMeans => rows * columns,
            MatrixKernel::Product | MatrixKernel::Gram => 2.0 * columns * result_size,
            MatrixKernel::Orthogonalize if rows.min(columns) == 1.0 => 3.0 * result_size,
            // Each of five iterations takes two products with the matrix, and one of squares.
            MatrixKernel::Orthogonalize => {
                let side = rows.min(columns);
                5.0 * (4.0 * side * result_size + 2.0 * side * side * side)
            }
            // A product, a Householder factorization, and the accumulation of Q.
            MatrixKernel::RefineBasis => (2.0 + 8.0 / 3.0) * rows * result_size,
            // The symmetric QR algorithm, and a product.
            MatrixKernel::Power => (9.0 + 2.0) * rows * result_size,
        },
    }
}

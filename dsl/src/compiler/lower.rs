//! Lowers a graph to primitive operations, with a few peephole optimizations.
//!
//! An array is computed only along the axes on which it varies, and is broadcast where it meets a
//! larger one.

use super::operation::{
    LoweredProgram, MatrixArgument, Operation, PassId, Stream, StreamStore, Value,
};
use super::variant::{StepOutput, Variant};
use crate::analysis::graph::{Graph, Node, NodeId};
use crate::analysis::storage::{EvaluationStorage, RoleStorage};
use crate::analysis::usage::{StepSet, list_operands};
use crate::ir::function::{Implementation, MAX_ARITY, OperationBuilder, ScalarFunction, ValueId};
use crate::ir::{Axis, Extent, Func, TensorRole, Type, Var};
use kernels::matrix_ops::MatrixKernel;
use kernels::{Binary, Unary};
use rustc_hash::FxHashMap;

/// Lowers the nodes of `graph` that `role` computes in `variant`.
pub(super) fn lower_graph(
    graph: &Graph,
    variant: &Variant,
    role: TensorRole,
    storage: &RoleStorage,
) -> LoweredProgram {
    let mut lowering = Lowering::default();
    let mut node_values: Vec<ValueId> = vec![0; graph.nodes.len()];
    for (node_index, &node) in graph.nodes.iter().enumerate() {
        if !variant.usage.is_live(node_index, role) {
            continue;
        }
        let node_type = graph.types[node_index];
        lowering.phase = variant.phases[node_index];
        node_values[node_index] = match node {
            Node::Input(var) => lowering.load_input(var, storage),
            Node::Constant(bits) => lowering.push_scalar(Operation::Constant(f32::from_bits(bits))),
            Node::Call(func, _) => {
                let operands = list_operands(graph, node, role, StepSet::One(variant.step_number));
                let mut args = [Argument::UNUSED; MAX_ARITY];
                for (arg, operand) in args.iter_mut().zip(operands) {
                    arg.value = node_values[operand as usize];
                    arg.value_type = graph.types[operand as usize].value_type;
                }
                match func.implementation {
                    Implementation::Select(_) => {
                        lowering.lower_branch(args[0].value, node_type.is_array)
                    }
                    _ => lowering.lower_call(func, args, node_type.value_type),
                }
            }
        };
    }

    let mut stores = Vec::new();
    let mut applied_update = None;
    let mut lower_result =
        |node: NodeId, extent| lowering.compute_in_tape(node_values[node as usize], extent);
    if variant.output != StepOutput::StatesOnly {
        let update = lower_result(graph.update_result, Extent::FULL);
        match variant.output {
            StepOutput::Recorded => stores.push(StreamStore {
                stream: Stream::Update,
                value: update,
            }),
            _ => applied_update = Some(update),
        }
        if let Some(result) = graph.evaluation_result
            && storage.evaluation == EvaluationStorage::Separate
        {
            stores.push(StreamStore {
                stream: Stream::EvaluationWeights,
                value: lower_result(result, Extent::FULL),
            });
        }
    }
    for (state_index, (state, extent)) in graph.states.iter().zip(&storage.states).enumerate() {
        let Some(extent) = *extent else { continue };
        let stream = Stream::State(state_index);
        let value = node_values[state.result as usize];
        if !matches!(lowering.values[value].operation, Operation::Load(source) if source == stream)
        {
            let value = lowering.compute_in_tape(value, extent);
            stores.push(StreamStore { stream, value });
        }
    }
    LoweredProgram {
        values: lowering.values,
        applied_update,
        stores,
    }
}

#[derive(Clone, Copy)]
struct Argument {
    value: ValueId,
    value_type: Type,
}

impl Argument {
    const UNUSED: Argument = Argument {
        value: 0,
        value_type: Type::Scalar,
    };
}

#[derive(Default)]
struct Lowering {
    values: Vec<Value>,
    /// The phase in which the arguments of the current call are available for every role.
    phase: usize,
    global_sum_count: usize,
    /// The results of `sum_products`, by its arguments.
    product_sums: FxHashMap<[ValueId; 2], ValueId>,
    /// The results of `broadcast_to` and, with the extent `None`, of `convert_to_scalar`.
    conversions: FxHashMap<(ValueId, Option<Extent>), ValueId>,
}

impl Lowering {
    fn load_input(&mut self, var: Var, storage: &RoleStorage) -> ValueId {
        match (var, var.state_index()) {
            (_, Some(index)) => {
                self.push_value(Operation::Load(Stream::State(index)), storage.states[index])
            }
            (Var::W, _) => self.push_value(Operation::Load(Stream::Weights), Some(Extent::FULL)),
            (Var::G, _) => self.push_value(Operation::Load(Stream::Gradients), Some(Extent::FULL)),
            _ => self.push_scalar(Operation::Schedule),
        }
    }

    /// Returns the picked `branch` of a selector in a form that rounds alike for both branches.
    fn lower_branch(&mut self, branch: ValueId, is_array: bool) -> ValueId {
        match self.values[branch].operation {
            _ if self.is_array(branch) => branch,
            _ if is_array => self.broadcast_to(branch, Extent::SINGLE),
            Operation::Constant(_) => self.push_scalar(Operation::Copy(branch)),
            _ => branch,
        }
    }

    fn lower_call(
        &mut self,
        func: Func,
        args: [Argument; MAX_ARITY],
        result_type: Type,
    ) -> ValueId {
        let mut values = args.map(|arg| arg.value);
        if func == Func::TRANSPOSE {
            return self.lower_transpose(values[0]);
        }
        for ((value, arg), accepted_types) in values.iter_mut().zip(args).zip(func.parameter_types)
        {
            if accepted_types.requires_matrix() {
                *value = self.broadcast_to(*value, Extent::from_type(arg.value_type));
            } else if accepted_types.excludes_matrices() {
                *value = self.convert_to_scalar(*value);
            }
        }
        let [x, y, a] = values;
        match func.implementation {
            Implementation::Constant(value) => self.push_scalar(Operation::Constant(value)),
            Implementation::Unary(function) => self.apply_unary(function, x),
            Implementation::Binary(function) => self.apply_binary(function, x, y),
            Implementation::Interpolate => {
                let one = self.push_scalar(Operation::Constant(1.0));
                let x_factor = self.apply_binary(Binary::Subtract, one, a);
                let ([x, y], extent) = self.align_operands([x, y]);
                self.push_value(
                    Operation::WeightedSum {
                        x,
                        y,
                        x_factor,
                        y_factor: a,
                    },
                    extent,
                )
            }
            Implementation::Matrix(kernel) => {
                let extent = func.infer_result_extent(result_type, Extent::SINGLE);
                self.lower_matrix_call(kernel, &values[..func.arity()], extent)
            }
            Implementation::Composite(build) => build(self, values),
            Implementation::Select(_) => unreachable!("`lower_branch` lowers selectors"),
        }
    }

    fn lower_transpose(&mut self, x: ValueId) -> ValueId {
        match (self.find_transposed(x), self.values[x].extent) {
            (Some(source), _) => source,
            (None, None | Some(Extent::SINGLE)) => x,
            (None, Some(extent)) => {
                self.lower_matrix_call(MatrixKernel::Transpose, &[x], extent.transpose())
            }
        }
    }

    /// Returns the value of which `id` is the transpose, if it is one.
    fn find_transposed(&self, id: ValueId) -> Option<ValueId> {
        match self.values[id].operation {
            Operation::Matrix {
                kernel: MatrixKernel::Transpose,
                arrays: [source, _],
                ..
            } => Some(source?.value),
            _ => None,
        }
    }

    fn lower_matrix_call(
        &mut self,
        mut kernel: MatrixKernel,
        args: &[ValueId],
        extent: Extent,
    ) -> ValueId {
        // A product reads a transpose from its source.
        let is_product = kernel == MatrixKernel::Product;
        let mut array_args = args
            .iter()
            .filter(|&&arg| self.is_array(arg))
            .map(|&arg| match self.find_transposed(arg) {
                Some(value) if is_product => MatrixArgument {
                    value,
                    is_transposed: true,
                },
                _ => MatrixArgument {
                    value: arg,
                    is_transposed: false,
                },
            });
        let mut arrays = [array_args.next(), array_args.next()];
        let mut scalar_args = args.iter().copied().filter(|&arg| !self.is_array(arg));
        let scalars = [scalar_args.next(), scalar_args.next()];
        if let [Some(x), Some(y)] = arrays
            && x.value == y.value
            && x.is_transposed != y.is_transposed
        {
            kernel = MatrixKernel::Gram;
            arrays[1] = None;
        }
        self.push_value(
            Operation::Matrix {
                kernel,
                arrays,
                scalars,
            },
            Some(extent),
        )
    }

    /// Returns `id` as an array of `extent` that a tape computes.
    fn compute_in_tape(&mut self, id: ValueId, extent: Extent) -> ValueId {
        let id = self.broadcast_to(id, extent);
        match self.values[id].operation {
            Operation::Load(_) | Operation::Matrix { .. } => {
                self.push_value(Operation::Copy(id), Some(extent))
            }
            _ => id,
        }
    }

    /// Returns `id` as an array of `extent`, which must include its own.
    fn broadcast_to(&mut self, id: ValueId, extent: Extent) -> ValueId {
        if self.values[id].extent == Some(extent) {
            return id;
        }
        if let Some(&converted) = self.conversions.get(&(id, Some(extent))) {
            return converted;
        }
        let converted = match self.values[id].extent {
            None | Some(Extent::SINGLE) => {
                let scalar = self.convert_to_scalar(id);
                self.push_value(Operation::Copy(scalar), Some(extent))
            }
            Some(_) => self.lower_matrix_call(MatrixKernel::Broadcast, &[id], extent),
        };
        self.conversions.insert((id, Some(extent)), converted);
        converted
    }

    /// Returns `id`, which has one element for each tensor, as a scalar.
    fn convert_to_scalar(&mut self, id: ValueId) -> ValueId {
        match self.values[id].operation {
            _ if !self.is_array(id) => id,
            Operation::Copy(source) if !self.is_array(source) => source,
            _ if let Some(&converted) = self.conversions.get(&(id, None)) => converted,
            _ => {
                let converted = self.push_scalar(Operation::Element(id));
                self.conversions.insert((id, None), converted);
                converted
            }
        }
    }

    /// Converts the operands of an element-wise operation to scalars and arrays of one extent, and
    /// returns that extent, or `None` if there are only scalars.
    fn align_operands(&mut self, operands: [ValueId; 2]) -> ([ValueId; 2], Option<Extent>) {
        let extents = operands.map(|operand| self.values[operand].extent);
        let union = extents.into_iter().flatten().reduce(Extent::union);
        let aligned = operands.map(|operand| match (self.values[operand].extent, union) {
            (Some(Extent::SINGLE), Some(union)) if union != Extent::SINGLE => {
                self.convert_to_scalar(operand)
            }
            (Some(_), Some(union)) => self.broadcast_to(operand, union),
            _ => operand,
        });
        (aligned, union)
    }

    fn push_scalar(&mut self, operation: Operation) -> ValueId {
        self.push_value(operation, None)
    }

    fn push_value(&mut self, operation: Operation, extent: Option<Extent>) -> ValueId {
        let mut is_uniform = extent.is_none() && !matches!(operation, Operation::Length(_));
        let mut first_pass = PassId::default();
        for operand in operation.operands() {
            is_uniform &= self.values[operand].is_uniform;
            first_pass = first_pass.max(self.values[operand].first_pass);
        }
        first_pass.level += usize::from(operation.is_barrier());
        if let Operation::GlobalSum { .. } = operation {
            is_uniform = true;
            first_pass = PassId {
                phase: self.phase + 1,
                level: 0,
            };
        }
        self.values.push(Value {
            operation,
            extent,
            is_uniform,
            first_pass,
        });
        self.values.len() - 1
    }

    fn is_array(&self, id: ValueId) -> bool {
        self.values[id].extent.is_some()
    }

    /// Returns `x + term` as one operation if `term` is a multiple of `w` or `g`, as in weight
    /// decay.
    fn match_add_scaled(&self, x: ValueId, term: ValueId) -> Option<Operation> {
        let Operation::Binary(Binary::Multiply, mut input, mut factor) =
            self.values[term].operation
        else {
            return None;
        };
        if !self.is_array(input) {
            std::mem::swap(&mut input, &mut factor);
        }
        let is_input = matches!(
            self.values[input].operation,
            Operation::Load(Stream::Weights | Stream::Gradients)
        );
        (is_input && !self.is_array(factor)).then_some(Operation::AddScaled { x, input, factor })
    }
}

impl OperationBuilder for Lowering {
    fn apply_unary(&mut self, function: Unary, x: ValueId) -> ValueId {
        self.push_value(Operation::Unary(function, x), self.values[x].extent)
    }

    fn apply_binary(&mut self, function: Binary, x: ValueId, y: ValueId) -> ValueId {
        match (function, self.values[y].operation) {
            // One division for each tensor replaces one for each weight.
            (Binary::Divide, _) if self.is_array(x) && !self.is_array(y) => {
                let one = self.push_scalar(Operation::Constant(1.0));
                let reciprocal = self.apply_binary(Binary::Divide, one, y);
                self.apply_binary(Binary::Multiply, x, reciprocal)
            }
            (Binary::Power, Operation::Constant(2.0)) if self.is_array(x) => {
                self.apply_unary(Unary::Square, x)
            }
            (Binary::Multiply, _) if x == y => self.apply_unary(Unary::Square, x),
            _ => {
                let ([x, y], extent) = self.align_operands([x, y]);
                let fused = match function {
                    Binary::Add => self.match_add_scaled(x, y).or(self.match_add_scaled(y, x)),
                    _ => None,
                };
                self.push_value(fused.unwrap_or(Operation::Binary(function, x, y)), extent)
            }
        }
    }

    fn apply_scalar_function(
        &mut self,
        function: ScalarFunction,
        x: ValueId,
        y: ValueId,
    ) -> ValueId {
        self.push_scalar(Operation::ScalarFunction(function, x, y))
    }

    fn load_step_number(&mut self) -> ValueId {
        self.push_scalar(Operation::StepNumber)
    }

    fn load_step_count(&mut self) -> ValueId {
        self.push_scalar(Operation::StepCount)
    }

    fn load_length(&mut self, axis: Axis) -> ValueId {
        self.push_scalar(Operation::Length(axis))
    }

    fn count_elements(&mut self, x: ValueId) -> ValueId {
        let extent = self.values[x].extent.expect("a reduction takes an array");
        let [rows, columns] = [extent.rows, extent.columns]
            .map(|axis| self.load_length(axis.expect("a reduction's operand is broadcast")));
        self.apply_binary(Binary::Multiply, rows, columns)
    }

    fn sum_each_tensor(&mut self, x: ValueId) -> ValueId {
        self.push_scalar(Operation::TensorSum(x))
    }

    fn sum_products(&mut self, x: ValueId, y: ValueId) -> ValueId {
        if let Some(&sum) = self.product_sums.get(&[x, y]) {
            return sum;
        }
        let products = self.apply_binary(Binary::Multiply, x, y);
        let sum = self.sum_each_tensor(products);
        self.product_sums.insert([x, y], sum);
        sum
    }

    fn sum_across_tensors(&mut self, term: ValueId) -> ValueId {
        let index = self.global_sum_count;
        self.global_sum_count += 1;
        self.push_scalar(Operation::GlobalSum { term, index })
    }
}

//! A reference interpreter that executes every statement as written, with no graph, constant
//! folding, scheduling or compact storage.

use crate::model::{
    Elements, SCHEDULE, TENSORS, generate_gradients, generate_initial_weights, to_canonical_bits,
};
use kernels::machine::{self, Op, Operand, Slot, Tape};
use kernels::matrix_ops::{MatrixInputs, MatrixKernel, MatrixOperand, Scratch};
use kernels::{BLOCK_SIZE, Binary, Block, Shape, Unary};
use optforge_dsl::analysis::{infer_state_types, infer_types};
use optforge_dsl::{Arg, Expr, Program, TensorRole, Type, Var};
use std::collections::HashMap;
use std::fmt::Debug;

// The memory of `run_op`, in blocks.
const OPERAND_BLOCK_INDEX: usize = 4;
const SUM_BLOCK_INDEX: usize = 8;

#[derive(Clone)]
struct Value {
    /// A value that is not a matrix has one element for each tensor.
    elements: Elements,
    value_type: Type,
    /// Whether the vector kernels compute it, which round differently from the scalar functions.
    is_array: bool,
    is_constant: bool,
}

impl Value {
    fn from_array(elements: Elements, value_type: Type) -> Value {
        Value {
            elements,
            value_type,
            is_array: true,
            is_constant: false,
        }
    }

    fn from_scalar(value: f32, is_constant: bool) -> Value {
        Value {
            elements: generate_elements(Type::Scalar, |_, _| value),
            value_type: Type::Scalar,
            is_array: false,
            is_constant,
        }
    }

    fn get_element(&self, tensor: usize, index: usize) -> f32 {
        self.elements[tensor][if self.value_type.is_matrix() {
            index
        } else {
            0
        }]
    }

    fn broadcast_to(&self, value_type: Type) -> Elements {
        generate_elements(value_type, |tensor, index| self.get_element(tensor, index))
    }
}

fn get_shape(value_type: Type, tensor: usize) -> Shape {
    let Shape {
        row_count,
        column_count,
    } = TENSORS[tensor].shape();
    match value_type {
        Type::Scalar | Type::PerTensor => Shape::new(1, 1),
        Type::Full => Shape::new(row_count, column_count),
        Type::Transposed => Shape::new(column_count, row_count),
        Type::Left => Shape::new(row_count, row_count),
        Type::Right => Shape::new(column_count, column_count),
    }
}

/// Calls `get_element(tensor, index)` for each element of each tensor of a value.
fn generate_elements(value_type: Type, get_element: impl Fn(usize, usize) -> f32) -> Elements {
    let generate_tensor = |tensor| {
        let indices = 0..get_shape(value_type, tensor).element_count();
        indices.map(|index| get_element(tensor, index)).collect()
    };
    (0..TENSORS.len()).map(generate_tensor).collect()
}

/// Runs `op` on the machine with `x` in the accumulator and `y` at `OPERAND_BLOCK_INDEX`. Returns
/// the memory, which starts with the resulting accumulator.
fn run_op(op: Op, x: &[f32], y: &[f32]) -> [Block; SUM_BLOCK_INDEX + 1] {
    let mut memory = [Block::ZERO; SUM_BLOCK_INDEX + 1];
    let elements = Block::flatten_mut(&mut memory);
    elements[..x.len()].copy_from_slice(x);
    elements[OPERAND_BLOCK_INDEX * BLOCK_SIZE..][..y.len()].copy_from_slice(y);
    let x_slot = Slot::stream(0);
    Tape::new(&[Op::Load(Operand::Array(x_slot)), op, Op::Store(x_slot)]).run(
        &mut memory,
        &[],
        0..x.len(),
    );
    memory
}

/// Sums `x` in the machine's order.
fn compute_sum(x: &[f32]) -> f32 {
    let memory = run_op(Op::Accumulate(Slot::temporary(SUM_BLOCK_INDEX)), x, &[]);
    machine::sum_block(&memory[SUM_BLOCK_INDEX])
}

/// Applies the vector form of `op` to the first and the last of `args`.
fn apply_vector_op(op: Op, args: &[Value], result_type: Type) -> Elements {
    let [xs, ys] = [&args[0], &args[args.len() - 1]].map(|arg| arg.broadcast_to(result_type));
    std::iter::zip(xs, ys)
        .map(|(x, y)| Block::flatten(&run_op(op, &x, &y))[..x.len()].to_vec())
        .collect()
}

/// Runs `kernel` on each tensor of `args`, with a result of `get_output_shape(tensor)`.
fn apply_kernel(
    kernel: MatrixKernel,
    args: &[Value],
    get_output_shape: impl Fn(usize) -> Shape,
) -> Elements {
    let apply_to_tensor = |tensor: usize| {
        let get_operand = |index: usize| {
            args.get(index).map_or_default(|arg| MatrixOperand {
                elements: &arg.elements[tensor],
                shape: get_shape(arg.value_type, tensor),
                is_transposed: false,
            })
        };
        let inputs = MatrixInputs {
            x: get_operand(0),
            y: get_operand(1),
            scalars: [1, 2].map(|index| args.get(index).map_or(0.0, |arg| arg.elements[tensor][0])),
            output_shape: get_output_shape(tensor),
        };
        let mut output = vec![0.0; inputs.output_shape.element_count()];
        kernel.run(&inputs, &mut output, &mut Scratch::default());
        output
    };
    (0..TENSORS.len()).map(apply_to_tensor).collect()
}

/// Returns the one of `kernels` whose variant is called `name`, ignoring case.
fn find_kernel<T: Copy + Debug>(kernels: &[T], name: &str) -> Option<T> {
    kernels
        .iter()
        .copied()
        .find(|kernel| format!("{kernel:?}").eq_ignore_ascii_case(name))
}

fn evaluate_call(name: &str, args: &[Value], result_type: Type, step_number: u64) -> Elements {
    let x = |tensor, index| args[0].get_element(tensor, index);
    let y = |tensor, index| args[1].get_element(tensor, index);
    let a = |tensor, index| args[2].get_element(tensor, index);
    let generate =
        |get_element: &dyn Fn(usize, usize) -> f32| generate_elements(result_type, get_element);
    let get_result_shape = |tensor| get_shape(result_type, tensor);
    let get_column_count = |tensor| get_result_shape(tensor).column_count;
    let has_array_arg = args.iter().any(|arg| arg.is_array);
    // The dot product of the arguments `left` and `right`, over one tensor and over all tensors.
    let tensor_dot = |left: usize, right: usize, tensor: usize| {
        let pairs = args[left].elements[tensor]
            .iter()
            .zip(&args[right].elements[tensor]);
        compute_sum(&pairs.map(|(left, right)| left * right).collect::<Vec<_>>())
    };
    let dot = |left, right| {
        (0..TENSORS.len())
            .map(|tensor| tensor_dot(left, right, tensor))
            .sum::<f32>()
    };
    let element_count = |tensor: usize| args[0].elements[tensor].len() as f32;
    let select_by_role = |role| {
        generate(&|t, i| {
            if TENSORS[t].role == role {
                x(t, i)
            } else {
                y(t, i)
            }
        })
    };
    if let Some(function) = find_kernel(Unary::ALL, name) {
        return if has_array_arg {
            apply_vector_op(Op::Unary(function), args, result_type)
        } else {
            generate(&|t, i| function.evaluate(x(t, i)))
        };
    }
    match name {
        "divide" if args[0].is_array && !args[1].is_array => {
            generate(&|t, i| x(t, i) * (1.0 / (y(t, i) + 1e-8)))
        }
        "power" if has_array_arg && args[1].is_constant && y(0, 0) == 2.0 => {
            generate(&|t, i| x(t, i) * x(t, i))
        }
        "power" if has_array_arg => {
            let exponents = Operand::Array(Slot::stream(OPERAND_BLOCK_INDEX));
            apply_vector_op(Op::Binary(Binary::Power, exponents), args, result_type)
        }
        "interpolate" => generate(&|t, i| (1.0 - a(t, i)) * x(t, i) + a(t, i) * y(t, i)),
        "norm" => generate(&|t, _| tensor_dot(0, 0, t).sqrt()),
        "rms" => generate(&|t, _| (tensor_dot(0, 0, t) / element_count(t)).sqrt()),
        "mean" => generate(&|t, _| compute_sum(&args[0].elements[t]) / element_count(t)),
        "global_norm" => generate(&|_, _| dot(0, 0).sqrt()),
        "dot" => generate(&|_, _| dot(0, 1)),
        "cosine_sim" => {
            let norms = dot(0, 0).sqrt() * dot(1, 1).sqrt();
            generate(&|_, _| if norms == 0.0 { 0.0 } else { dot(0, 1) / norms })
        }
        "clip_by_global_norm" => {
            let norm = dot(0, 0).sqrt();
            generate(&|t, i| {
                let factor = Binary::Minimum.evaluate(1.0, y(t, i) / norm);
                x(t, i) * if norm == 0.0 { 1.0 } else { factor }
            })
        }
        "get_pi" => generate(&|_, _| std::f32::consts::PI),
        "get_e" => generate(&|_, _| std::f32::consts::E),
        "get_eps" => generate(&|_, _| 1e-8),
        "step" => generate(&|_, _| step_number as f32),
        "progress" => generate(&|_, _| step_number as f32 / SCHEDULE.len() as f32),
        "fan_out" => generate(&|t, _| TENSORS[t].row_count as f32),
        "fan_in" => generate(&|t, _| TENSORS[t].column_count as f32),
        "row_mean" => {
            let means = apply_kernel(MatrixKernel::RowMeans, args, |t| {
                Shape::new(get_result_shape(t).row_count, 1)
            });
            generate(&|t, i| means[t][i / get_column_count(t)])
        }
        "col_mean" => {
            let means = apply_kernel(MatrixKernel::ColumnMeans, args, |t| {
                Shape::new(1, get_column_count(t))
            });
            generate(&|t, i| means[t][i % get_column_count(t)])
        }
        "orthogonalize" => apply_kernel(MatrixKernel::Orthogonalize, args, get_result_shape),
        "matmul" => apply_kernel(MatrixKernel::Product, args, get_result_shape),
        "matrix_power" => apply_kernel(MatrixKernel::Power, args, get_result_shape),
        "refine_basis" => apply_kernel(MatrixKernel::RefineBasis, args, get_result_shape),
        "transpose" => generate(&|t, i| {
            x(
                t,
                i % get_column_count(t) * get_result_shape(t).row_count + i / get_column_count(t),
            )
        }),
        "left_identity" | "right_identity" => {
            generate(&|t, i| f32::from(i % (get_column_count(t) + 1) == 0))
        }
        "if_matrix" => select_by_role(TensorRole::Matrix),
        "if_embedding" => select_by_role(TensorRole::Embedding),
        "if_output" => select_by_role(TensorRole::Output),
        "if_first_step" => generate(if step_number == 1 { &x } else { &y }),
        "if_every" => {
            let period = (x(0, 0).round_ties_even() as u64).max(1);
            generate(if (step_number - 1).is_multiple_of(period) {
                &y
            } else {
                &a
            })
        }
        _ => {
            let function = find_kernel(Binary::ALL, name).expect(name);
            generate(&|t, i| function.evaluate(x(t, i), y(t, i)))
        }
    }
}

/// Executes `program` once, starting from the `variables` of its parameters, and returns its results.
fn execute_program(
    program: &Program,
    mut variables: HashMap<Var, Value>,
    step_number: u64,
) -> Vec<Value> {
    for (statement, value_type) in program.statements().iter().zip(infer_types(program)) {
        let args = statement.expr.args().iter().map(|arg| match *arg {
            Arg::Var(var) => variables[&var].clone(),
            Arg::Number(value) => Value::from_scalar(value, true),
        });
        let mut args: Vec<Value> = args.collect();
        let value = match statement.expr {
            Expr::Copy(_) => args.remove(0),
            Expr::Call(func, _) => {
                // The weight of an interpolation is always a scalar, and so is a reduction.
                let broadcast_args = if func.name == "interpolate" {
                    &args[..2]
                } else {
                    &args
                };
                let is_reduction = ["norm", "rms", "mean", "global_norm", "dot", "cosine_sim"]
                    .contains(&func.name);
                let depends_on_step =
                    ["step", "progress", "if_first_step", "if_every"].contains(&func.name);
                Value {
                    elements: evaluate_call(func.name, &args, value_type, step_number),
                    value_type,
                    is_array: value_type.is_matrix()
                        || (!is_reduction && broadcast_args.iter().any(|arg| arg.is_array)),
                    is_constant: value_type == Type::Scalar
                        && !depends_on_step
                        && args.iter().all(|arg| arg.is_constant),
                }
            }
        };
        variables.insert(statement.target, value);
    }
    program
        .results()
        .iter()
        .map(|result| variables[result].clone())
        .collect()
}

/// Returns the canonical bits of the update and the evaluation weights of each step.
pub fn compute_reference_updates(program: &Program) -> Vec<u32> {
    let state_types = &infer_state_types(program)[..program.state_count()];
    let mut weights = generate_initial_weights();
    let mut states = vec![Value::from_scalar(0.0, false); state_types.len()];
    let mut bits = Vec::new();
    for (step_number, lr) in (1..).zip(SCHEDULE) {
        let mut parameters = HashMap::from([
            (Var::W, Value::from_array(weights.clone(), Type::Full)),
            (
                Var::G,
                Value::from_array(generate_gradients(step_number), Type::Full),
            ),
            (Var::LR, Value::from_scalar(lr, false)),
        ]);
        for (index, (state, &state_type)) in states.iter().zip(state_types).enumerate() {
            parameters.insert(
                Var::from_state_index(index),
                Value::from_array(state.broadcast_to(state_type), state_type),
            );
        }
        states = execute_program(program, parameters, step_number);
        let update = states.remove(0).elements;
        weights = generate_elements(Type::Full, |t, i| weights[t][i] - update[t][i]);
        let evaluation_weights = states
            .get(state_types.len())
            .map_or(&weights, |value| &value.elements);
        bits.extend(
            update
                .iter()
                .chain(evaluation_weights)
                .flat_map(|tensor| to_canonical_bits(tensor)),
        );
    }
    bits
}

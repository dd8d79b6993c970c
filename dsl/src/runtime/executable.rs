//! One variant of a step, linked to the addresses of a model's tensors.

use super::layout::Layout;
use super::memory_map::{Allocator, MemoryMap};
use super::scalars::{StepInputs, evaluate_scalars};
use crate::analysis::Graph;
use crate::analysis::storage::Storage;
use crate::compiler::{Buffer, Call, Operation, Pass, Plan, Variant, compile_plan};
use crate::ir::{TensorRole, TensorSpec};
use kernels::machine::{self, Slot, Tape};
use kernels::matrix_ops::{MatrixInputs, MatrixKernel, MatrixOperand, Scratch};
use kernels::{BLOCK_SIZE, Block, Shape};

/// The plan for some roles, and its uniform scalars.
struct SharedPlan {
    role: TensorRole,
    plan: Plan,
    scalars: Vec<f32>,
    /// A tensor that uses the plan.
    first_tensor: TensorSpec,
}

struct LinkedTape {
    tape: Tape,
    element_count: usize,
}

struct LinkedTensor {
    spec: TensorSpec,
    plan_index: usize,
    /// The first element of each of the plan's buffers.
    buffer_starts: Vec<usize>,
    /// By phase, the tapes of all its passes.
    tapes: Vec<Vec<LinkedTape>>,
    /// Indexed by value.
    scalars: Vec<f32>,
}

/// The sizes that determine the scratch memory of a call.
pub(super) struct KernelCall {
    pub kernel: MatrixKernel,
    pub x_shape: Shape,
    pub output_shape: Shape,
}

pub(super) struct Executable {
    plans: Vec<SharedPlan>,
    tensors: Vec<LinkedTensor>,
    phase_count: usize,
    global_sums: Vec<f32>,
    /// The index of the temporary block of the first value.
    first_temporary_block: usize,
    /// The size of the memory that [`Executable::run`] needs.
    pub block_count: usize,
}

impl Executable {
    pub fn new(
        graph: &Graph,
        storage: &Storage,
        variant: &Variant,
        layout: &Layout,
        memory_map: &MemoryMap,
    ) -> Executable {
        let mut plans: Vec<SharedPlan> = Vec::new();
        let mut tensors = Vec::new();
        for &spec in layout.tensors() {
            let role = graph.find_equivalent_role(spec.role);
            let plan_index = plans
                .iter()
                .position(|shared| shared.role == role)
                .unwrap_or(plans.len());
            if plan_index == plans.len() {
                let plan = compile_plan(graph, storage, variant, role);
                plans.push(SharedPlan {
                    role,
                    scalars: vec![0.0; plan.values.len()],
                    plan,
                    first_tensor: spec,
                });
            }
            tensors.push(LinkedTensor {
                spec,
                plan_index,
                buffer_starts: vec![0; plans[plan_index].plan.buffers.len()],
                tapes: Vec::new(),
                scalars: plans[plan_index].scalars.clone(),
            });
        }
        let values = plans.iter().flat_map(|shared| &shared.plan.values);
        let sums = values.filter(|value| matches!(value.operation, Operation::GlobalSum { .. }));
        let mut executable = Executable {
            global_sums: vec![0.0; sums.count()],
            plans,
            tensors,
            phase_count: variant.phase_count,
            first_temporary_block: 0,
            block_count: 0,
        };
        executable.assign_addresses(layout, memory_map);
        for tensor in &mut executable.tensors {
            tensor.link_tapes(
                &executable.plans[tensor.plan_index].plan,
                executable.first_temporary_block,
            );
        }
        executable
    }

    fn assign_addresses(&mut self, layout: &Layout, memory_map: &MemoryMap) {
        let mut allocator = memory_map.allocator;
        let value_counts = self.plans.iter().map(|shared| shared.plan.values.len());
        self.first_temporary_block = allocator.allocate_blocks(value_counts.max().unwrap_or(0));
        let shared_start: Allocator = allocator;
        // The shared buffers of each tensor start at one address. The private ones follow the largest.
        for is_private in [false, true] {
            for (tensor_index, tensor) in self.tensors.iter_mut().enumerate() {
                let mut shared_allocator = shared_start;
                let buffers = &self.plans[tensor.plan_index].plan.buffers;
                for (start, &buffer) in tensor.buffer_starts.iter_mut().zip(buffers) {
                    *start = match buffer {
                        Buffer::Stream(stream) => {
                            memory_map.get_stream_start(layout, tensor_index, stream)
                        }
                        Buffer::Shared(extent) => {
                            shared_allocator.allocate_array(&tensor.spec, extent).start
                        }
                        Buffer::Private(extent) if is_private => {
                            allocator.allocate_array(&tensor.spec, extent).start
                        }
                        Buffer::Private(_) => continue,
                    };
                }
                allocator.end = allocator.end.max(shared_allocator.end);
            }
        }
        self.block_count = allocator.end;
    }

    /// Iterates over the matrix kernels that a step calls.
    pub fn kernel_calls(&self) -> impl Iterator<Item = KernelCall> {
        self.tensors.iter().flat_map(|tensor| {
            let phases = &self.plans[tensor.plan_index].plan.phases;
            let calls = phases
                .iter()
                .flat_map(|phase| &phase.passes)
                .flat_map(|pass| &pass.calls);
            calls.filter_map(|call| match *call {
                Call::Matrix {
                    kernel,
                    arrays: [x, _],
                    result,
                    ..
                } => Some(KernelCall {
                    kernel,
                    x_shape: x.map_or_default(|x| tensor.spec.resolve_extent(x.extent)),
                    output_shape: tensor.spec.resolve_extent(result.extent),
                }),
                _ => None,
            })
        })
    }

    /// Runs one step. `memory` must have at least `block_count` blocks.
    pub fn run(&mut self, inputs: StepInputs, memory: &mut [Block], scratch: &mut Scratch) {
        self.global_sums.fill(-0.0);
        for phase_index in 0..self.phase_count {
            for SharedPlan {
                plan,
                scalars,
                first_tensor,
                ..
            } in &mut self.plans
            {
                let ids = &plan.phases[phase_index].uniform_scalars;
                evaluate_scalars(plan, ids, first_tensor, inputs, &self.global_sums, scalars);
            }
            for tensor in &mut self.tensors {
                let SharedPlan { plan, scalars, .. } = &self.plans[tensor.plan_index];
                let phase = &plan.phases[phase_index];
                for &id in &phase.uniform_scalars {
                    tensor.scalars[id] = scalars[id];
                }
                let mut tape_index = 0;
                for pass in &phase.passes {
                    evaluate_scalars(
                        plan,
                        &pass.scalars,
                        &tensor.spec,
                        inputs,
                        &[],
                        &mut tensor.scalars,
                    );
                    for call in &pass.calls {
                        if let Call::FinishSum(sum) = call {
                            memory[self.first_temporary_block + sum] = Block::ZERO;
                        }
                    }
                    for linked in &tensor.tapes[phase_index][tape_index..][..pass.tapes.len()] {
                        linked
                            .tape
                            .run(memory, &tensor.scalars, 0..linked.element_count);
                    }
                    tape_index += pass.tapes.len();
                    tensor.run_calls(pass, self.first_temporary_block, memory, scratch);
                }
                for term in &phase.sum_terms {
                    self.global_sums[term.index] += tensor.scalars[term.value];
                }
            }
        }
    }
}

impl LinkedTensor {
    fn link_tapes(&mut self, plan: &Plan, first_temporary_block: usize) {
        let relocate = |slot: Slot| {
            let index = slot.block_index(0);
            if slot.is_temporary() {
                Slot::temporary(first_temporary_block + index)
            } else {
                Slot::stream(self.buffer_starts[index] / BLOCK_SIZE)
            }
        };
        for phase in &plan.phases {
            let tapes = phase
                .passes
                .iter()
                .flat_map(|pass| &pass.tapes)
                .map(|code| {
                    let ops: Vec<_> = code.ops.iter().map(|op| op.map_slot(relocate)).collect();
                    LinkedTape {
                        tape: Tape::new(&ops),
                        element_count: self.spec.resolve_extent(code.extent).element_count(),
                    }
                });
            self.tapes.push(tapes.collect());
        }
    }

    fn run_calls(
        &mut self,
        pass: &Pass,
        first_temporary_block: usize,
        memory: &mut [Block],
        scratch: &mut Scratch,
    ) {
        for call in &pass.calls {
            match *call {
                Call::FinishSum(sum) => {
                    self.scalars[sum] = machine::sum_block(&memory[first_temporary_block + sum])
                }
                Call::ReadElement { source, result } => {
                    self.scalars[result] = Block::flatten(memory)[self.buffer_starts[source]];
                }
                Call::Matrix {
                    kernel,
                    arrays,
                    scalars,
                    result,
                } => {
                    let output_shape = self.spec.resolve_extent(result.extent);
                    let output_start = self.buffer_starts[result.buffer];
                    let (before, rest) = Block::flatten_mut(memory).split_at_mut(output_start);
                    let (output, after) = rest.split_at_mut(output_shape.element_count());
                    let [x, y] = arrays.map(|array| {
                        array.map_or_default(|array| {
                            let shape = self.spec.resolve_extent(array.extent);
                            let start = self.buffer_starts[array.buffer];
                            let elements = match start.checked_sub(output_start + output.len()) {
                                Some(offset) => &after[offset..],
                                None => &before[start..],
                            };
                            MatrixOperand {
                                elements: &elements[..shape.element_count()],
                                shape,
                                is_transposed: array.is_transposed,
                            }
                        })
                    });
                    let scalars = scalars.map(|id| id.map_or(0.0, |id| self.scalars[id]));
                    kernel.run(
                        &MatrixInputs {
                            x,
                            y,
                            scalars,
                            output_shape,
                        },
                        output,
                        scratch,
                    );
                }
            }
        }
    }
}

//! Allocates storage for scheduled values, and emits the instructions of each pass.

use super::operation::{LoweredProgram, Operation, PassId, Stream};
use super::plan::{ArrayLocation, Buffer, BufferId, Call, Pass, Phase, Plan, SumTerm, TapeCode};
use super::schedule::{Action, Schedule, ScheduleItem};
use crate::ir::Extent;
use crate::ir::function::ValueId;
use kernels::machine::{Op, Operand, Slot};

/// Where a computed value is kept for its readers.
enum Placement {
    /// Every reader finds it in the accumulator.
    Accumulator,
    /// Its temporary block, which is valid until the tape moves to the next block.
    Temporary,
    /// A buffer, which later passes and calls can read.
    Buffer,
}

pub(super) fn emit_plan(program: LoweredProgram, schedule: &Schedule, phase_count: usize) -> Plan {
    let mut emitter = Emitter {
        program: &program,
        items: &schedule.items,
        buffers: Vec::new(),
        buffer_last_passes: Vec::new(),
        value_buffers: vec![None; program.values.len()],
        accumulator: None,
        ops: Vec::new(),
    };
    let mut phases: Vec<Phase> = std::iter::repeat_with(Phase::default)
        .take(phase_count)
        .collect();
    for (id, value) in program.values.iter().enumerate() {
        if !schedule.is_live[id] {
            continue;
        }
        match value.operation {
            Operation::Load(stream) => {
                emitter.value_buffers[id] = Some(emitter.get_stream_buffer(stream))
            }
            Operation::GlobalSum { term, index } => {
                let sum_terms = &mut phases[value.first_pass.phase - 1].sum_terms;
                sum_terms.push(SumTerm { index, value: term });
            }
            _ => {}
        }
        if value.is_uniform {
            phases[value.first_pass.phase].uniform_scalars.push(id);
        } else if value.extent.is_none() && !value.operation.is_barrier() {
            get_or_add_pass(&mut phases, value.first_pass)
                .scalars
                .push(id);
        }
    }
    for items in schedule.items.chunk_by(|a, b| a.pass == b.pass) {
        emitter.emit_pass(items, get_or_add_pass(&mut phases, items[0].pass));
    }
    Plan {
        buffers: emitter.buffers,
        values: program.values,
        phases,
    }
}

fn get_or_add_pass(phases: &mut [Phase], id: PassId) -> &mut Pass {
    let passes = &mut phases[id.phase].passes;
    if passes.len() <= id.level {
        passes.resize_with(id.level + 1, Pass::default);
    }
    &mut passes[id.level]
}

struct Emitter<'a> {
    program: &'a LoweredProgram,
    /// The whole schedule.
    items: &'a [ScheduleItem],
    buffers: Vec<Buffer>,
    /// For each of `buffers`, the last pass that uses its current value.
    buffer_last_passes: Vec<PassId>,
    /// The buffer that holds each value, if any.
    value_buffers: Vec<Option<BufferId>>,
    /// The value that is in the accumulator after `ops`.
    accumulator: Option<ValueId>,
    /// The instructions of the current tape.
    ops: Vec<Op>,
}

impl Emitter<'_> {
    /// Emits `items`, which are those of one pass.
    fn emit_pass(&mut self, items: &[ScheduleItem], pass: &mut Pass) {
        let tape_items = items.iter().filter(|item| item.action != Action::Call);
        for item in tape_items.clone() {
            let extent = self.get_extent(item.value);
            if pass.tapes.iter().all(|tape| tape.extent != extent) {
                let same_extent = tape_items
                    .clone()
                    .filter(|other| self.get_extent(other.value) == extent);
                let ops = self.emit_tape(&same_extent.collect::<Vec<_>>());
                pass.tapes.push(TapeCode { extent, ops });
            }
        }
        for item in items {
            match item.action {
                Action::Accumulate(sum) => pass.calls.push(Call::FinishSum(sum)),
                Action::Call => pass.calls.push(self.emit_call(item)),
                _ => {}
            }
        }
    }

    fn emit_tape(&mut self, items: &[&ScheduleItem]) -> Vec<Op> {
        self.accumulator = None;
        for (item_index, item) in items.iter().enumerate() {
            match item.action {
                Action::Compute => {
                    self.emit_operation(item);
                    self.emit_result_store(item, &items[item_index + 1..]);
                }
                Action::Accumulate(sum) => {
                    self.emit_consumer(item.value, Op::Accumulate(Slot::temporary(sum)))
                }
                Action::Store(stream) => {
                    let buffer = self.get_stream_buffer(stream);
                    self.emit_consumer(item.value, Op::Store(Slot::stream(buffer)));
                    self.value_buffers[item.value] = Some(buffer);
                }
                Action::ApplyUpdate => {
                    let weights = Slot::stream(self.get_stream_buffer(Stream::Weights));
                    self.emit_consumer(item.value, Op::ApplyUpdate(weights));
                    self.accumulator = None;
                }
                Action::Call => unreachable!("a call is not part of a tape"),
            }
        }
        std::mem::take(&mut self.ops)
    }

    /// Computes the value of `item` in the accumulator.
    fn emit_operation(&mut self, item: &ScheduleItem) {
        let operation = self.program.values[item.value].operation;
        // If the accumulator holds the second operand, reversing the instruction saves a load.
        let is_reversed = matches!(
            operation,
            Operation::Binary(..) | Operation::WeightedSum { .. }
        ) && self.accumulator == Some(item.reads[1]);
        if !is_reversed {
            self.emit_load(item.reads[0]);
        }
        let get_other_operand = || self.get_operand(item.reads[if is_reversed { 0 } else { 1 }]);
        let op = match operation {
            Operation::Unary(function, _) => Some(Op::Unary(function)),
            Operation::Binary(function, ..) if is_reversed => {
                Some(Op::Reversed(function, get_other_operand()))
            }
            Operation::Binary(function, ..) => Some(Op::Binary(function, get_other_operand())),
            Operation::AddScaled { input, factor, .. } => Some(Op::AddScaled {
                slot: Slot::stream(self.get_buffer(input)),
                factor: factor as u32,
            }),
            Operation::WeightedSum {
                x_factor, y_factor, ..
            } => Some(Op::WeightedSum {
                operand: get_other_operand(),
                accumulator_factor: if is_reversed { y_factor } else { x_factor } as u32,
                operand_factor: if is_reversed { x_factor } else { y_factor } as u32,
            }),
            // A copy needs only the load.
            _ => None,
        };
        self.ops.extend(op);
        self.accumulator = Some(item.value);
    }

    /// Stores the value that `item` has just computed, if its readers need that.
    fn emit_result_store(&mut self, item: &ScheduleItem, rest_of_tape: &[&ScheduleItem]) {
        let slot = match self.choose_placement(item, rest_of_tape) {
            Placement::Accumulator => return,
            Placement::Temporary => Slot::temporary(item.value),
            Placement::Buffer => Slot::stream(self.allocate_buffer(item)),
        };
        self.ops.push(Op::Store(slot));
    }

    /// Returns the cheapest placement that keeps the value of `item` available to its readers.
    fn choose_placement(&self, item: &ScheduleItem, rest_of_tape: &[&ScheduleItem]) -> Placement {
        let mut placement = Placement::Accumulator;
        let mut is_in_accumulator = true;
        for later in rest_of_tape {
            let read_count = later
                .reads
                .iter()
                .filter(|&&read| read == item.value)
                .count();
            // The accumulator can supply one read of an item.
            if read_count > usize::from(is_in_accumulator) {
                placement = Placement::Temporary;
            }
            if read_count > 0 && matches!(later.action, Action::Store(_)) {
                // From here on, readers find the value in that stream.
                return placement;
            }
            is_in_accumulator &= read_count > 0 && matches!(later.action, Action::Accumulate(_));
        }
        let is_outside_tape =
            |reader: &ScheduleItem| reader.pass > item.pass || reader.action == Action::Call;
        if self.list_readers(item.value).any(is_outside_tape) {
            Placement::Buffer
        } else {
            placement
        }
    }

    fn list_readers(&self, value: ValueId) -> impl Iterator<Item = &ScheduleItem> {
        self.items
            .iter()
            .filter(move |item| item.reads.contains(&value))
    }

    fn emit_call(&mut self, item: &ScheduleItem) -> Call {
        match self.program.values[item.value].operation {
            Operation::Element(array) => Call::ReadElement {
                source: self.get_buffer(array),
                result: item.value,
            },
            Operation::Matrix {
                kernel,
                arrays,
                scalars,
            } => Call::Matrix {
                kernel,
                arrays: arrays.map(|array| {
                    array.map(|array| ArrayLocation {
                        buffer: self.get_buffer(array.value),
                        extent: self.get_extent(array.value),
                        is_transposed: array.is_transposed,
                    })
                }),
                scalars,
                result: ArrayLocation {
                    buffer: self.allocate_buffer(item),
                    extent: self.get_extent(item.value),
                    is_transposed: false,
                },
            },
            _ => unreachable!("only these operations are calls"),
        }
    }

    /// Emits `op`, which reads the accumulator, with `value` in the accumulator.
    fn emit_consumer(&mut self, value: ValueId, op: Op) {
        self.emit_load(value);
        self.ops.push(op);
    }

    /// Loads `value` unless it is already in the accumulator.
    fn emit_load(&mut self, value: ValueId) {
        if self.accumulator != Some(value) {
            self.ops.push(Op::Load(self.get_operand(value)));
            self.accumulator = Some(value);
        }
    }

    fn get_operand(&self, value: ValueId) -> Operand {
        match self.value_buffers[value] {
            Some(buffer) => Operand::Array(Slot::stream(buffer)),
            None if self.program.is_array(value) => Operand::Array(Slot::temporary(value)),
            None => Operand::Scalar(value as u32),
        }
    }

    fn get_extent(&self, array: ValueId) -> Extent {
        self.program.values[array]
            .extent
            .expect("the value is an array")
    }

    fn get_buffer(&self, array: ValueId) -> BufferId {
        self.value_buffers[array].expect("the array is in a buffer")
    }

    fn get_stream_buffer(&mut self, stream: Stream) -> BufferId {
        let buffer = Buffer::Stream(stream);
        let existing = self.buffers.iter().position(|&other| other == buffer);
        existing.unwrap_or_else(|| self.add_buffer(buffer))
    }

    /// Returns a buffer for the value of `item`. It reuses one whose value is no longer read.
    fn allocate_buffer(&mut self, item: &ScheduleItem) -> BufferId {
        let last_pass = self
            .list_readers(item.value)
            .fold(item.pass, |last, reader| last.max(reader.pass));
        let extent = self.get_extent(item.value);
        let buffer = if last_pass.phase == item.pass.phase {
            Buffer::Shared(extent)
        } else {
            Buffer::Private(extent)
        };
        let reusable = (0..self.buffers.len())
            .find(|&id| self.buffers[id] == buffer && self.buffer_last_passes[id] < item.pass);
        let id = reusable.unwrap_or_else(|| self.add_buffer(buffer));
        self.buffer_last_passes[id] = last_pass;
        self.value_buffers[item.value] = Some(id);
        id
    }

    fn add_buffer(&mut self, buffer: Buffer) -> BufferId {
        self.buffers.push(buffer);
        self.buffer_last_passes.push(PassId::default());
        self.buffers.len() - 1
    }
}

//! Orders the work on arrays, and assigns it to passes over a tensor.

use super::operation::{LoweredProgram, OperandList, Operation, PassId, Stream, StreamStore};
use crate::ir::function::ValueId;
use kernels::Binary;

/// What a scheduled item does with its value.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Action {
    Compute,
    /// Adds the value to this `Operation::TensorSum`.
    Accumulate(ValueId),
    /// Runs the value's operation, which reads its operands from memory after the tapes of the pass.
    Call,
    Store(Stream),
    ApplyUpdate,
}

/// One action on one value.
pub(super) struct ScheduleItem {
    pub pass: PassId,
    pub action: Action,
    pub value: ValueId,
    /// The operands of `value` for `Compute` and `Call`, else `value` itself.
    pub reads: OperandList,
}

pub(super) struct Schedule {
    /// Sorted by pass. Within a pass, the items of one extent are in the order of execution.
    pub items: Vec<ScheduleItem>,
    /// Whether each value is needed. A peephole optimization can leave one unused.
    pub is_live: Vec<bool>,
}

pub(super) fn schedule_program(program: &LoweredProgram) -> Schedule {
    let results = program.stores.iter().map(|store| store.value);
    let results: Vec<ValueId> = program.applied_update.into_iter().chain(results).collect();
    let is_live = find_live_values(program, &results);
    let mut scheduler = Scheduler {
        program,
        is_scheduled: vec![false; program.values.len()],
        items: Vec::new(),
    };
    let live_ids = (0..program.values.len()).filter(|&id| is_live[id]);
    let get_first_pass = |id: ValueId| program.values[id].first_pass;
    let last_pass = live_ids
        .clone()
        .map(get_first_pass)
        .max()
        .unwrap_or_default();
    let mut barriers: Vec<ValueId> = live_ids
        .filter(|&id| program.values[id].operation.is_barrier())
        .collect();
    barriers.sort_by_key(|&id| get_first_pass(id));
    for id in barriers {
        let mut pass = get_first_pass(id);
        pass.level -= 1;
        match program.values[id].operation {
            Operation::TensorSum(x) => scheduler.schedule_action(pass, Action::Accumulate(id), x),
            _ => scheduler.schedule_action(pass, Action::Call, id),
        }
    }
    for result in results {
        scheduler.schedule_action(last_pass, Action::Compute, result);
    }
    if let Some(update) = program.applied_update {
        scheduler.schedule_action(last_pass, Action::ApplyUpdate, update);
    }
    for &store in &program.stores {
        scheduler.insert_store(store, last_pass);
    }
    Schedule {
        items: scheduler.items,
        is_live,
    }
}

/// Marks what `results` depend on, and every global sum, because another role may read it.
fn find_live_values(program: &LoweredProgram, results: &[ValueId]) -> Vec<bool> {
    let mut is_live = vec![false; program.values.len()];
    for (id, value) in program.values.iter().enumerate().rev() {
        is_live[id] |=
            results.contains(&id) || matches!(value.operation, Operation::GlobalSum { .. });
        if is_live[id] {
            for operand in value.operation.operands() {
                is_live[operand] = true;
            }
        }
    }
    is_live
}

struct Scheduler<'a> {
    program: &'a LoweredProgram,
    /// Whether `items` has a `Compute` for each value.
    is_scheduled: Vec<bool>,
    items: Vec<ScheduleItem>,
}

impl Scheduler<'_> {
    /// Appends `action` on `value` to `pass`, after the computation of everything that it reads.
    /// Computing each value in the first pass that needs it keeps most values out of memory.
    fn schedule_action(&mut self, pass: PassId, action: Action, value: ValueId) {
        let operation = self.program.values[value].operation;
        if action == Action::Compute {
            let is_in_memory = matches!(operation, Operation::Load(_) | Operation::Matrix { .. });
            if is_in_memory || !self.program.is_array(value) || self.is_scheduled[value] {
                return;
            }
            self.is_scheduled[value] = true;
        }
        let item = self.create_item(pass, action, value);
        let mut reads = item.reads.clone();
        // A divisor usually ends in a square root. Starting it first overlaps its latency with the
        // computation of the dividend.
        if matches!(operation, Operation::Binary(Binary::Divide, ..)) {
            reads.reverse();
        }
        for read in reads {
            self.schedule_action(pass, Action::Compute, read);
        }
        self.items.push(item);
    }

    /// Inserts `store` at the first position where its value has been computed and the stream's old
    /// value is no longer read.
    fn insert_store(&mut self, store: StreamStore, last_pass: PassId) {
        let is_old_value = |&id: &ValueId| matches!(self.program.values[id].operation, Operation::Load(stream) if stream == store.stream);
        let mut store_index = 0;
        let mut pass = PassId::default();
        for (index, item) in self.items.iter().enumerate() {
            let is_definition = item.action == Action::Compute && item.value == store.value;
            if !is_definition && !item.reads.iter().any(is_old_value) {
                continue;
            }
            if item.action == Action::Call {
                // A call reads its operand after the tapes of its pass.
                store_index = self.items.partition_point(|other| other.pass <= item.pass);
                pass = self
                    .items
                    .get(store_index)
                    .map_or(last_pass, |next| next.pass);
            } else if item.pass >= pass {
                store_index = index + 1;
                pass = item.pass;
            }
        }
        let item = self.create_item(pass, Action::Store(store.stream), store.value);
        self.items.insert(store_index, item);
    }

    fn create_item(&self, pass: PassId, action: Action, value: ValueId) -> ScheduleItem {
        let reads = match action {
            Action::Compute | Action::Call => self.program.values[value].operation.operands(),
            _ => OperandList::from_iter([value]),
        };
        ScheduleItem {
            pass,
            action,
            value,
            reads,
        }
    }
}

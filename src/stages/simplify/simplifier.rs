//! Tries one small change after another, and keeps those that pass the acceptance test.

use super::acceptance::AcceptanceTest;
use super::result::{Change, ChangeKind};
use super::shrinking::evolve_shorter_programs;
use crate::error::Result;
use crate::statistics::Interval;
use dsl::analysis::{find_live_calls, is_frozen, keeps_fitting_reference_model};
use dsl::transform::{assign_descriptive_names, convert_to_ssa, find_reduction, get_weight_decay};
use dsl::{Func, Graph, Program};
use std::ops::Range;

mod bypasses;
mod retry;

/// The factors by which rounding may change the weight decay.
const WEIGHT_DECAY_RATIO_RANGE: Range<f32> = 0.6..1.5;

/// One change, and the program after it.
#[derive(Clone)]
struct Edit {
    kind: ChangeKind,
    description: String,
    program: Program,
    /// The function of the statement that it replaces, if it replaces one.
    function: Option<Func>,
}

/// One or more consecutive edits that passed the test as one change.
struct EditGroup {
    edits: Vec<Edit>,
    fitness_delta: Interval,
}

impl EditGroup {
    fn get_program(&self) -> &Program {
        &self.edits[self.edits.len() - 1].program
    }
}

pub(super) struct Simplifier<'a> {
    original: &'a Program,
    /// In single-assignment form.
    current: Program,
    test: AcceptanceTest<'a>,
    /// The functions whose calls are not replaced, because replacing one failed on the larger tasks.
    kept_functions: Vec<Func>,
    groups: Vec<EditGroup>,
}

impl<'a> Simplifier<'a> {
    pub fn new(original: &'a Program, test: AcceptanceTest<'a>) -> Self {
        Simplifier {
            original,
            current: convert_to_ssa(original),
            test,
            kept_functions: Vec::new(),
            groups: Vec::new(),
        }
    }

    /// Returns the program after all accepted changes.
    pub fn get_result(&self) -> Program {
        assign_descriptive_names(&convert_to_ssa(&self.current))
    }

    pub fn list_changes(&self) -> Vec<Change> {
        let mut changes = Vec::new();
        for group in &self.groups {
            changes.extend(group.edits.iter().enumerate().map(|(index, edit)| Change {
                kind: edit.kind,
                description: edit.description.clone(),
                fitness_delta: group.fitness_delta,
                is_grouped_with_previous: index > 0,
            }));
        }
        changes
    }

    /// Tries every kind of change.
    pub fn simplify_fully(&mut self, child_count: usize, seed: u64) -> Result<()> {
        self.remove_statements()?;
        if self.try_evolution(child_count, seed)? {
            self.remove_statements()?;
        }
        self.round_constants()?;
        self.apply_identities()
    }

    /// Tests all algebra as one change, and if that fails, each rewrite by itself.
    pub fn apply_identities(&mut self) -> Result<()> {
        self.current = convert_to_ssa(&self.current);
        let mut edits: Vec<Edit> = Vec::new();
        loop {
            let latest = edits.last().map_or(&self.current, |edit| &edit.program);
            let Some(edit) = self.iter_algebra_edits(latest).next() else {
                break;
            };
            edits.push(edit);
        }
        if !self.try_edits(edits)? {
            while self.try_identity()? {}
        }
        Ok(())
    }

    fn remove_statements(&mut self) -> Result<()> {
        loop {
            self.apply_identities()?;
            if !self.try_bypasses()? {
                return Ok(());
            }
        }
    }

    /// Returns the indices of the live calls of other functions than `kept_functions`.
    fn list_editable_calls(&self, program: &Program) -> Vec<usize> {
        let mut indices = find_live_calls(program);
        indices.retain(|&index| {
            let function = program.statements()[index].expr.func();
            function.is_none_or(|function| !self.kept_functions.contains(&function))
        });
        indices
    }

    fn apply_group(&mut self, group: EditGroup) {
        self.current = group.get_program().clone();
        self.groups.push(group);
    }

    /// Applies `edits` if there are any, and they pass the test as one change.
    fn try_edits(&mut self, edits: Vec<Edit>) -> Result<bool> {
        let Some(last) = edits.last() else {
            return Ok(false);
        };
        let Some(fitness_delta) =
            self.test
                .measure_change(&last.program, &self.current, self.original)?
        else {
            return Ok(false);
        };
        self.apply_group(EditGroup {
            edits,
            fitness_delta,
        });
        Ok(true)
    }

    /// Applies `edit` if it is allowed, and passes the test.
    fn try_edit(&mut self, edit: Edit) -> Result<bool> {
        Ok(is_change_allowed(&self.current, &edit.program, edit.kind)
            && self.try_edits(vec![edit])?)
    }

    /// Iterates over the allowed rewrites of `program`, which is pruned and in SSA form.
    fn iter_algebra_edits(&self, program: &Program) -> impl Iterator<Item = Edit> {
        self.list_editable_calls(program)
            .into_iter()
            .filter_map(|statement_index| {
                let rewrite = find_reduction(program, statement_index)?;
                is_change_allowed(program, &rewrite.program, ChangeKind::Algebra).then(|| Edit {
                    kind: ChangeKind::Algebra,
                    description: rewrite.description,
                    program: convert_to_ssa(&rewrite.program),
                    function: program.statements()[statement_index].expr.func(),
                })
            })
    }

    /// Applies the first algebraic rewrite that passes, if any.
    fn try_identity(&mut self) -> Result<bool> {
        for edit in Vec::from_iter(self.iter_algebra_edits(&self.current)) {
            if self.try_edits(vec![edit])? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn try_evolution(&mut self, child_count: usize, seed: u64) -> Result<bool> {
        let test = &self.test;
        let current = convert_to_ssa(&self.current);
        for shorter in
            evolve_shorter_programs(&current, test.tasks, seed, child_count, test.runner)?
        {
            let description = format!(
                "{} statements -> {}, by evolution without insertion",
                current.call_count(),
                shorter.call_count()
            );
            let edit = Edit {
                kind: ChangeKind::Evolution,
                description,
                program: convert_to_ssa(&shorter),
                function: None,
            };
            if self.try_edit(edit)? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    fn round_constants(&mut self) -> Result<()> {
        self.current = convert_to_ssa(&self.get_result());
        for constant in self.current.constants() {
            for digit_count in 1..=3 {
                let rounded = constant.compute_scaled_value(1.0, digit_count);
                if is_frozen(&self.current, &constant)
                    || rounded == constant.value
                    || !rounded.is_finite()
                {
                    break;
                }
                let mut changed = self.current.clone();
                changed.set_constant(&constant, rounded);
                let name = constant.name.as_deref().unwrap_or("constant");
                let description = format!("{name} {} -> {rounded}", constant.value);
                let edit = Edit {
                    kind: ChangeKind::Rounding,
                    description,
                    program: changed,
                    function: None,
                };
                if self.try_edit(edit)? {
                    break;
                }
            }
        }
        Ok(())
    }
}

/// Whether a change keeps the properties that the tasks cannot measure.
fn is_change_allowed(current: &Program, changed: &Program, kind: ChangeKind) -> bool {
    // Short runs do not show the effect of weight decay, and long runs need it. Only algebra,
    // which moves factors, may change its value by more than rounding does.
    let keeps_weight_decay = match (get_weight_decay(current), get_weight_decay(changed)) {
        (None, _) => true,
        (Some(_), None) => false,
        (Some(old), Some(new)) => {
            kind == ChangeKind::Algebra || WEIGHT_DECAY_RATIO_RANGE.contains(&(new / old))
        }
    };
    // The proxy tasks cannot show what a selector by role saves on a real vocabulary.
    keeps_weight_decay && keeps_fitting_reference_model(&Graph::new(changed), &Graph::new(current))
}

//! The changes between a program and the one that it was derived from.
//!
//! The two share names. A change is a shared value whose definition, down to other shared values,
//! differs for some roles. Values that only one program has are part of such a definition.

mod definition;
mod reversal;

use crate::ir::{Arg, Expr, Program, STEP_SIZE, TensorRole, Var};
use crate::mutation::crossover::find_counterpart;
use crate::syntax::fragment::format_number;
use crate::transform::{convert_to_ssa, name_values};
use definition::{Definition, DefinitionReader};

/// What [`ProgramChange::name`] is for the constants that only have other values.
pub const CONSTANTS_CHANGE_NAME: &str = "constants";

/// One difference between a program and its start.
#[derive(Clone, Debug)]
pub struct ProgramChange {
    /// The name of the changed value.
    pub name: String,
    /// The roles of the tensors that it applies to.
    pub roles: Vec<TensorRole>,
    /// The start's equations that the program lacks.
    pub removed: Vec<String>,
    /// The program's equations that the start lacks.
    pub added: Vec<String>,
    /// The program with only this change undone, or `None` if that is not a valid program.
    pub reverted: Option<Program>,
}

/// Two programs in SSA form, and the values that they share.
struct Alignment {
    start: Program,
    program: Program,
    /// The variable of `start`, and that of `program`.
    pairs: Vec<[Var; 2]>,
}

impl Alignment {
    fn new(start: &Program, program: &Program) -> Alignment {
        let [start, program] = [start, program]
            .map(|program| convert_to_ssa(&name_values(&program.without_frozen_marks())));
        let is_constant = |program: &Program, var| find_constant_value(program, var).is_some();
        let mut pairs: Vec<[Var; 2]> = Vec::new();
        let outputs = std::iter::zip(start.outputs(), program.outputs());
        let others = (start.variables())
            .filter_map(|var| Some((var, find_counterpart(&start, var, &program)?)));
        for (old, new) in outputs.chain(others) {
            if is_constant(&start, old) == is_constant(&program, new)
                && pairs.iter().all(|pair| pair[0] != old && pair[1] != new)
            {
                pairs.push([old, new]);
            }
        }
        pairs.sort_by_key(|pair| pair[1].index());
        Alignment {
            start,
            program,
            pairs,
        }
    }

    fn create_readers(&self, role: TensorRole) -> [DefinitionReader<'_>; 2] {
        let list_shared = |side: usize| self.pairs.iter().map(|pair| pair[side]).collect();
        [
            DefinitionReader::new(&self.start, role, list_shared(0)),
            DefinitionReader::new(&self.program, role, list_shared(1)),
        ]
    }

    fn compare_definitions(
        &self,
        pair @ [old, new]: [Var; 2],
        readers: &[[DefinitionReader; 2]],
    ) -> Vec<ProgramChange> {
        let mut groups: Vec<([Definition; 2], Vec<TensorRole>)> = Vec::new();
        let mut live_role_count = 0;
        for (role, [old_reader, new_reader]) in TensorRole::ALL.into_iter().zip(readers) {
            if !new_reader.is_live(new) {
                continue;
            }
            live_role_count += 1;
            let definitions = [
                old_reader.read_definition(old),
                new_reader.read_definition(new),
            ];
            match groups.iter_mut().find(|(known, _)| *known == definitions) {
                _ if definitions[0].digest == definitions[1].digest => {}
                Some((_, roles)) => roles.push(role),
                None => groups.push((definitions, vec![role])),
            }
        }
        let create_change = |([before, after], roles): ([Definition; 2], Vec<TensorRole>)| {
            let subtract = |own: &Definition, other: &Definition| {
                own.equations
                    .iter()
                    .filter(|equation| !other.equations.contains(equation))
                    .cloned()
                    .collect()
            };
            let reverted_roles = if roles.len() == live_role_count {
                &TensorRole::ALL[..]
            } else {
                &roles
            };
            ProgramChange {
                name: readers[0][1].format_name(new),
                removed: subtract(&before, &after),
                added: subtract(&after, &before),
                reverted: self.revert_definition(pair, reverted_roles),
                roles,
            }
        };
        groups.into_iter().map(create_change).collect()
    }

    /// The step size is not compared, because it is tuned wherever a program is measured.
    fn compare_constants(&self) -> Option<ProgramChange> {
        let mut reverted = self.program.clone();
        let mut equations = [Vec::new(), Vec::new()];
        for &[old, new] in &self.pairs {
            if let Some(old_value) = find_constant_value(&self.start, old)
                && let Some(new_value) = find_constant_value(&self.program, new)
                && let Some(name) = self.program.name(new)
                && old_value != new_value
                && name != STEP_SIZE
            {
                reverted.set_constant(&reverted.find_constant(name)?, old_value);
                for (equations, value) in equations.iter_mut().zip([old_value, new_value]) {
                    equations.push(format!("{name} = {}", format_number(value).text));
                }
            }
        }
        let [removed, added] = equations;
        (!added.is_empty()).then(|| ProgramChange {
            name: CONSTANTS_CHANGE_NAME.into(),
            roles: TensorRole::ALL.into(),
            removed,
            added,
            reverted: Some(reverted),
        })
    }
}

fn find_constant_value(program: &Program, var: Var) -> Option<f32> {
    match program.statements[program.find_definition(var)?].expr {
        Expr::Copy(Arg::Number(value)) => Some(value),
        _ => None,
    }
}

/// Returns the changes from `start` to `program`: those of its equations in order, then one for all
/// constants that only have another value.
pub fn list_changes(start: &Program, program: &Program) -> Vec<ProgramChange> {
    let alignment = Alignment::new(start, program);
    let readers = TensorRole::ALL.map(|role| alignment.create_readers(role));
    let is_compared = |&&[_, var]: &&[Var; 2]| {
        let program = &alignment.program;
        program.outputs().any(|output| output == var)
            || !program.is_parameter(var) && find_constant_value(program, var).is_none()
    };
    let mut changes = Vec::new();
    for &pair in alignment.pairs.iter().filter(is_compared) {
        changes.extend(alignment.compare_definitions(pair, &readers));
    }
    changes.extend(alignment.compare_evaluation_weights(&readers[0]));
    changes.extend(alignment.compare_constants());
    changes
}

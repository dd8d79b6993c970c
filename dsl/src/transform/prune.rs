//! Dead-code elimination.

use crate::analysis::liveness::Liveness;
use crate::analysis::type_check::TypeEnvironment;
use crate::analysis::type_inference::infer_widest_state_types;
use crate::ir::Program;

/// Returns `program` without its dead statements.
pub fn prune(program: &Program) -> Program {
    let liveness = Liveness::new(program);
    let mut pruned = Program {
        statements: liveness
            .statement_indices()
            .map(|index| program.statements[index])
            .collect(),
        results: program.results.clone(),
        state_count: program.state_count,
        names: program.names.clone(),
        comments: program.comments.clone(),
    };
    let environment = TypeEnvironment::from_prefix(
        &pruned,
        pruned.statements.len(),
        &infer_widest_state_types(program),
    )
    .expect("live statements read only live statements");
    // The result for a dead state may have been removed. The state or any full value can replace it.
    for (state_index, state) in program.states().enumerate() {
        if !liveness.states[state_index] {
            let result = if pruned.find_definition(state).is_none() || environment.is_full(state) {
                state
            } else {
                pruned.update_result()
            };
            pruned.set_state_result(state_index, result);
        }
    }
    pruned
}

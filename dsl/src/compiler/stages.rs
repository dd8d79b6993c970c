//! Runs the compiler's stages in order.

use super::emit::emit_plan;
use super::lower::lower_graph;
use super::plan::Plan;
use super::schedule::schedule_program;
use super::variant::Variant;
use crate::analysis::Graph;
use crate::analysis::storage::Storage;
use crate::ir::TensorRole;

/// Compiles what `role` computes in `variant`.
pub(crate) fn compile_plan(
    graph: &Graph,
    storage: &Storage,
    variant: &Variant,
    role: TensorRole,
) -> Plan {
    let program = lower_graph(graph, variant, role, &storage.roles[role]);
    let schedule = schedule_program(&program);
    emit_plan(program, &schedule, variant.phase_count)
}

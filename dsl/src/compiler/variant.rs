//! One combination of the branches that are selected by step.

use crate::analysis::graph::{Graph, Node};
use crate::analysis::storage::Storage;
use crate::analysis::usage::{StepSet, Usage};
use crate::ir::TensorRole;

/// What a step does with the update.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum StepOutput {
    /// Subtracts it from the weights.
    Applied,
    /// Writes it to `Stream::Update`.
    Recorded,
    /// Computes neither it nor the evaluation weights.
    StatesOnly,
}

/// What all roles share in the steps that pick the same branches as the step `step_number`.
pub(crate) struct Variant {
    pub(super) step_number: u64,
    pub(super) output: StepOutput,
    pub(super) usage: Usage,
    /// For each node, the number of global sums that must finish in turn before its arguments are
    /// available.
    pub(super) phases: Vec<usize>,
    /// The number of phases of a step.
    pub phase_count: usize,
}

impl Variant {
    pub fn new(graph: &Graph, storage: &Storage, step_number: u64, output: StepOutput) -> Variant {
        let usage = storage.compute_usage(
            graph,
            StepSet::One(step_number),
            output != StepOutput::StatesOnly,
        );
        let mut phases = Vec::with_capacity(graph.nodes.len());
        let mut result_phases: Vec<usize> = Vec::with_capacity(graph.nodes.len());
        for (node_index, node) in graph.nodes.iter().enumerate() {
            let is_live = TensorRole::ALL
                .iter()
                .any(|&role| usage.is_live(node_index, role));
            let mut phase = 0;
            let mut is_global_reduction = false;
            if let Node::Call(func, args) = node
                && is_live
            {
                let arg_phases = args[..func.arity()]
                    .iter()
                    .map(|&arg| result_phases[arg as usize]);
                phase = arg_phases.max().unwrap_or(0);
                is_global_reduction = func.is_global_reduction;
            }
            phases.push(phase);
            result_phases.push(phase + usize::from(is_global_reduction));
        }
        Variant {
            step_number,
            output,
            usage,
            phases,
            phase_count: result_phases.into_iter().max().unwrap_or(0) + 1,
        }
    }
}

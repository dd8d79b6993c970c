//! Which states each tensor role stores, and in which shapes. The trainer, the exports and the
//! memory estimates all follow this.

use super::graph::{Graph, Node, NodeId};
use super::usage::{StepSet, Usage, list_operands, pair_with_all_roles};
use crate::ir::{Extent, PerRole, TensorRole, TensorSpec, Var};

/// Where a role keeps the weights at which losses are measured.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum EvaluationStorage {
    /// The program has no evaluation weights.
    Weights,
    /// They are the new value of the state with this index in the graph.
    State(usize),
    /// They need a full buffer of their own.
    Separate,
}

/// What one role keeps between steps.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct RoleStorage {
    /// For each state of the graph, its stored shape, or `None` if the role does not need it.
    pub states: Vec<Option<Extent>>,
    pub evaluation: EvaluationStorage,
    /// For each node of the graph, its stored shape. It is meaningful if the node is live.
    pub node_extents: Vec<Extent>,
}

/// What each role keeps between steps.
pub(crate) struct Storage {
    pub roles: PerRole<RoleStorage>,
}

impl Storage {
    pub fn new(graph: &Graph) -> Storage {
        let mut storage = Storage {
            roles: PerRole::from_fn(|_| RoleStorage {
                states: vec![None; graph.states.len()],
                evaluation: EvaluationStorage::Weights,
                node_extents: vec![Extent::SINGLE; graph.nodes.len()],
            }),
        };
        while storage.add_live_states(graph) {}
        for role in TensorRole::ALL {
            let equivalent_role = graph.find_equivalent_role(role);
            if equivalent_role == role {
                while storage.roles[role].widen_extents(graph, role) {}
                storage.roles[role].place_evaluation_weights(graph);
            } else {
                storage.roles[role] = storage.roles[equivalent_role].clone();
            }
        }
        storage
    }

    /// Analyzes `steps` of the stored states, and also of the graph's outputs if `has_outputs`.
    pub fn compute_usage(&self, graph: &Graph, steps: StepSet, has_outputs: bool) -> Usage {
        let state_roots = TensorRole::ALL.into_iter().flat_map(|role| {
            let states = graph.states.iter().zip(&self.roles[role].states);
            states.filter_map(move |(state, extent)| extent.map(|_| (role, state.result)))
        });
        let output_roots = pair_with_all_roles(graph.outputs().filter(|_| has_outputs));
        Usage::new(graph, steps, state_roots.chain(output_roots))
    }

    /// Adds the states whose old values the current roots read, and returns whether there were any.
    fn add_live_states(&mut self, graph: &Graph) -> bool {
        let usage = self.compute_usage(graph, StepSet::All, true);
        let mut has_changed = false;
        for (node_index, node) in graph.nodes.iter().enumerate() {
            if let Node::Input(var) = node
                && let Some(state_index) = var.state_index()
            {
                for role in TensorRole::ALL {
                    let extent = &mut self.roles[role].states[state_index];
                    if extent.is_none() && usage.is_live(node_index, role) {
                        *extent = Some(Extent::SINGLE);
                        has_changed = true;
                    }
                }
            }
        }
        has_changed
    }

    /// Returns the number of elements that `tensor` keeps between steps.
    pub fn count_elements(&self, tensor: &TensorSpec) -> usize {
        let storage = &self.roles[tensor.role];
        let has_evaluation_buffer = storage.evaluation == EvaluationStorage::Separate;
        let extents = storage.states.iter().flatten().copied();
        extents
            .chain(has_evaluation_buffer.then_some(Extent::FULL))
            .map(|extent| tensor.resolve_extent(extent).element_count())
            .sum()
    }
}

impl RoleStorage {
    /// Widens each state to the extent of its new value, and returns whether any changed.
    fn widen_extents(&mut self, graph: &Graph, role: TensorRole) -> bool {
        for (node_index, &node) in graph.nodes.iter().enumerate() {
            self.node_extents[node_index] = match node {
                Node::Input(Var::W | Var::G) => Extent::FULL,
                Node::Input(var) if let Some(state_index) = var.state_index() => {
                    self.states[state_index].unwrap_or_default()
                }
                Node::Input(_) | Node::Constant(_) => Extent::SINGLE,
                Node::Call(func, _) => {
                    let operands = list_operands(graph, node, role, StepSet::All).into_iter();
                    let arg_extent = operands
                        .map(|operand| self.get_extent(operand))
                        .fold(Extent::SINGLE, Extent::union);
                    func.infer_result_extent(graph.types[node_index].value_type, arg_extent)
                }
            };
        }
        let mut has_changed = false;
        for (state, extent) in graph.states.iter().zip(&mut self.states) {
            if let Some(extent) = extent {
                let widened = extent.union(self.node_extents[state.result as usize]);
                has_changed |= std::mem::replace(extent, widened) != widened;
            }
        }
        has_changed
    }

    pub fn get_extent(&self, node: NodeId) -> Extent {
        self.node_extents[node as usize]
    }

    fn place_evaluation_weights(&mut self, graph: &Graph) {
        if let Some(result) = graph.evaluation_result {
            let mut states = graph.states.iter().zip(&self.states);
            self.evaluation = states
                .position(|(state, &extent)| state.result == result && extent == Some(Extent::FULL))
                .map_or(EvaluationStorage::Separate, EvaluationStorage::State);
        }
    }
}

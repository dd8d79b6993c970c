//! Liveness for each tensor role: the branch of a selector that is not picked is not computed.

use super::graph::{Graph, Node, NodeId};
use crate::ir::function::{MAX_ARITY, Selector};
use crate::ir::{PerRole, TensorRole};
use arrayvec::ArrayVec;

/// The steps that an analysis covers.
#[derive(Clone, Copy)]
pub(crate) enum StepSet {
    /// Both branches of a selector by step count fully.
    All,
    /// Each branch counts by the fraction of a long run's steps that pick it.
    Average,
    /// The step with this number, from 1.
    One(u64),
}

impl StepSet {
    /// Returns the weights of the two branches of a selector with `period`.
    fn get_branch_weights(self, period: u64) -> [f32; 2] {
        let first_weight = match self {
            StepSet::All => return [1.0; 2],
            StepSet::Average => (period as f32).recip(),
            StepSet::One(step_number) => f32::from(is_period_start(step_number, period)),
        };
        [first_weight, 1.0 - first_weight]
    }
}

/// Whether a selector with `period` picks its first branch in the step `step_number`.
pub(crate) fn is_period_start(step_number: u64, period: u64) -> bool {
    (step_number - 1).is_multiple_of(period)
}

/// For each node and role, the fraction of steps in which the node is computed. It is 0 if the node
/// is dead for that role.
pub(crate) struct Usage(Vec<PerRole<f32>>);

impl Usage {
    /// Analyzes the nodes that the `roots` of each role depend on within one step.
    pub fn new(
        graph: &Graph,
        steps: StepSet,
        roots: impl IntoIterator<Item = (TensorRole, NodeId)>,
    ) -> Usage {
        let mut fractions = vec![PerRole::<f32>::default(); graph.nodes.len()];
        for (role, root) in roots {
            fractions[root as usize][role] = 1.0;
        }
        for (node_index, &node) in graph.nodes.iter().enumerate().rev() {
            let Node::Call(func, args) = node else {
                continue;
            };
            // Every tensor contributes to a global sum, whichever role reads it.
            if func.is_global_reduction {
                let highest = fractions[node_index].values().copied().fold(0.0, f32::max);
                fractions[node_index] = PerRole::from_fn(|_| highest);
            }
            for role in TensorRole::ALL {
                let fraction = fractions[node_index][role];
                let mut add_read = |arg: NodeId, weight: f32| {
                    let arg_fraction = &mut fractions[arg as usize][role];
                    *arg_fraction = arg_fraction.max(fraction * weight);
                };
                match get_selected_branches(graph, node, role, steps) {
                    Some(branches) => branches
                        .into_iter()
                        .for_each(|(arg, weight)| add_read(arg, weight)),
                    None => args[..func.arity()]
                        .iter()
                        .for_each(|&arg| add_read(arg, 1.0)),
                }
            }
        }
        Usage(fractions)
    }

    pub fn get_fraction(&self, node_index: usize, role: TensorRole) -> f32 {
        self.0[node_index][role]
    }

    pub fn is_live(&self, node_index: usize, role: TensorRole) -> bool {
        self.get_fraction(node_index, role) > 0.0
    }
}

/// If `node` is a selector, returns each branch with the fraction of `steps` that pick it.
fn get_selected_branches(
    graph: &Graph,
    node: Node,
    role: TensorRole,
    steps: StepSet,
) -> Option<[(NodeId, f32); 2]> {
    let Node::Call(func, args) = node else {
        return None;
    };
    let [first_weight, second_weight] = match func.get_selector()? {
        Selector::Role(selected_role) => {
            [role == selected_role, role != selected_role].map(f32::from)
        }
        Selector::FirstStep | Selector::Periodic => {
            steps.get_branch_weights(graph.get_period(node)?)
        }
    };
    let [first, second] = func.get_branches(&args);
    Some([(first, first_weight), (second, second_weight)])
}

/// Returns the arguments of `node` that `role` reads in some of `steps`.
pub(crate) fn list_operands(
    graph: &Graph,
    node: Node,
    role: TensorRole,
    steps: StepSet,
) -> ArrayVec<NodeId, MAX_ARITY> {
    match (node, get_selected_branches(graph, node, role, steps)) {
        (_, Some(branches)) => {
            let picked = branches.into_iter().filter(|&(_, weight)| weight > 0.0);
            picked.map(|(branch, _)| branch).collect()
        }
        (Node::Call(func, args), None) => args[..func.arity()].iter().copied().collect(),
        _ => ArrayVec::new(),
    }
}

/// Pairs each of `nodes` with every role.
pub(crate) fn pair_with_all_roles(
    nodes: impl IntoIterator<Item = NodeId>,
) -> impl Iterator<Item = (TensorRole, NodeId)> {
    let nodes = nodes.into_iter();
    nodes.flat_map(|node| TensorRole::ALL.map(|role| (role, node)))
}

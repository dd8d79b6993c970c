//! Builds the canonical graph of a program, and hashes it.

use super::encoding::{EncodedGraph, encode_graph};
use super::node::{Node, NodeId, NodeType};
use super::state_order::{StateNumbering, classify_states, rank_states};
use super::value_numbering::NumberedProgram;
use crate::analysis::liveness::Liveness;
use crate::analysis::type_check::{FULL_STATES, StateTypes, get_parameter_type};
use crate::analysis::type_inference::infer_live_state_types;
use crate::ir::function::{MAX_ARITY, ReturnType, Selector};
use crate::ir::{Program, TensorRole, Type, Var};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Identifies what a program computes: the first 16 bytes of the BLAKE3 hash of its [`Graph`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ProgramHash(pub [u8; 16]);

impl fmt::Display for ProgramHash {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&format!("{:032x}", u128::from_be_bytes(self.0)))
    }
}

/// Follows the encoding of a graph that has evaluation weights.
const EVALUATION_TAG: &[u8] = b"evaluation";

/// A live state.
#[derive(Clone, Copy, Debug)]
pub(crate) struct GraphState {
    /// The state's index in the program.
    pub program_index: usize,
    /// The state's new value.
    pub result: NodeId,
}

/// The live values of a program, with common subexpressions merged and constants folded.
///
/// It does not depend on names, or on the order of statements, of commutative arguments or of the
/// states.
#[derive(Clone, Debug)]
pub struct Graph {
    /// In topological order.
    pub(crate) nodes: Vec<Node>,
    /// Indexed by node.
    pub(crate) types: Vec<NodeType>,
    pub(crate) update_result: NodeId,
    pub(crate) evaluation_result: Option<NodeId>,
    /// In canonical order: `Node::Input(Var::from_state_index(i))` is the old value of `states[i]`.
    pub(crate) states: Vec<GraphState>,
    hash: ProgramHash,
}

impl Graph {
    /// Builds the graph of `program`.
    pub fn new(program: &Program) -> Graph {
        Graph::with_liveness(program, &Liveness::new(program))
    }

    /// Builds the graph of `program`, whose `liveness` is already known.
    pub(crate) fn with_liveness(program: &Program, liveness: &Liveness) -> Graph {
        let has_other_shapes = (liveness.statement_indices())
            .filter_map(|index| program.statements[index].expr.func())
            .any(|func| func.involves_other_shapes());
        let state_types = if has_other_shapes {
            infer_live_state_types(program, liveness)
        } else {
            FULL_STATES
        };
        let encode = |numbering| encode_program(program, liveness, &state_types, numbering);
        let state_count = liveness.state_indices().count();
        let mut encoding;
        if state_count <= 2 {
            encoding = encode(rank_states(liveness, |state_index| state_index));
            if state_count == 2 {
                let swapped = encode(rank_states(liveness, std::cmp::Reverse));
                encoding =
                    std::cmp::min_by(encoding, swapped, |a, b| a.graph.bytes.cmp(&b.graph.bytes));
            }
        } else {
            // Equivalent states are one input in the hashed bytes, so their order cannot matter.
            let classes = classify_states(program, liveness, &state_types);
            let numbering =
                rank_states(liveness, |state_index| (classes[state_index], state_index));
            encoding = encode(numbering);
            if numbering != classes {
                encoding.graph.bytes = encode(classes).graph.bytes;
            }
        }
        let EncodedGraph {
            nodes,
            roots,
            bytes,
        } = encoding.graph;
        let mut hash = ProgramHash([0; 16]);
        blake3::Hasher::new()
            .update(&bytes)
            .finalize_xof()
            .fill(&mut hash.0);
        let mut graph_state_types = FULL_STATES;
        let mut states = Vec::with_capacity(state_count);
        for (index, program_index) in encoding.state_order.into_iter().enumerate() {
            graph_state_types[index] = state_types[program_index];
            states.push(GraphState {
                program_index,
                result: roots[index],
            });
        }
        Graph {
            types: infer_node_types(&nodes, &graph_state_types),
            nodes,
            update_result: roots[state_count],
            evaluation_result: roots.get(state_count + 1).copied(),
            states,
            hash,
        }
    }

    /// Returns the hash, which is equal only for programs with bit-identical updates.
    pub fn hash(&self) -> ProgramHash {
        self.hash
    }

    /// Returns the number of live states.
    pub fn state_count(&self) -> usize {
        self.states.len()
    }

    /// Iterates over the update and any evaluation weights.
    pub(crate) fn outputs(&self) -> impl Iterator<Item = NodeId> + use<> {
        std::iter::once(self.update_result).chain(self.evaluation_result)
    }

    /// Whether any value is a left or right matrix.
    pub fn has_square_values(&self) -> bool {
        self.types.iter().any(|node| node.value_type.is_square())
    }

    /// Returns the first role that every selector of the graph treats like `role`.
    pub(crate) fn find_equivalent_role(&self, role: TensorRole) -> TensorRole {
        let is_selected = |role| {
            self.nodes.iter().any(|node| {
                matches!(node, Node::Call(func, _) if func.get_selector() == Some(Selector::Role(role)))
            })
        };
        if is_selected(role) {
            return role;
        }
        let mut roles = TensorRole::ALL.into_iter();
        roles.find(|&other| !is_selected(other)).unwrap_or(role)
    }

    /// If `node` selects by step, returns the number of steps between two picks of its first branch.
    pub(crate) fn get_period(&self, node: Node) -> Option<u64> {
        let Node::Call(func, args) = node else {
            return None;
        };
        match (func.get_selector()?, self.nodes[args[0] as usize]) {
            (Selector::Role(_), _) => None,
            (Selector::FirstStep, _) => Some(u64::MAX),
            (Selector::Periodic, Node::Constant(bits)) => Some(f32::from_bits(bits) as u64),
            (Selector::Periodic, _) => unreachable!("a period is a constant"),
        }
    }
}

struct ProgramEncoding {
    /// Its roots are the results of `state_order`, the update, and any evaluation weights.
    graph: EncodedGraph,
    /// The program's index of each encoded state.
    state_order: Vec<usize>,
}

/// Encodes the live statements of `program`, with its states renumbered by `numbering`.
fn encode_program(
    program: &Program,
    liveness: &Liveness,
    state_types: &StateTypes,
    numbering: StateNumbering,
) -> ProgramEncoding {
    let numbered = NumberedProgram::new(program, liveness, &numbering);
    let mut state_order: Vec<usize> = liveness.state_indices().collect();
    state_order.sort_by_key(|&state_index| numbering[state_index]);
    state_order.dedup_by_key(|state_index| numbering[*state_index]);
    let roots = (state_order.iter())
        .map(|&state_index| program.state_result(state_index))
        .chain(program.outputs())
        .map(|result| numbered.get_node(result));
    let mut graph = encode_graph(&numbered.table.nodes, roots);
    if program.evaluation_result().is_some() {
        graph.bytes.extend(EVALUATION_TAG);
    }
    let shapes = state_order.iter().map(|&index| state_types[index].axes());
    if shapes.clone().any(|axes| axes != Type::Full.axes()) {
        graph.bytes.extend(shapes.flatten().map(|axis| axis as u8));
    }
    ProgramEncoding { graph, state_order }
}

fn infer_node_types(nodes: &[Node], state_types: &StateTypes) -> Vec<NodeType> {
    let mut types: Vec<NodeType> = Vec::with_capacity(nodes.len());
    for node in nodes {
        types.push(match *node {
            Node::Constant(_) => NodeType {
                value_type: Type::Scalar,
                is_array: false,
            },
            Node::Input(parameter) => NodeType {
                value_type: get_parameter_type(parameter, state_types),
                is_array: parameter != Var::LR,
            },
            Node::Call(func, args) => {
                let mut arg_types = [Type::Scalar; MAX_ARITY];
                let mut has_array_arg = false;
                for (arg_type, &arg) in arg_types.iter_mut().zip(&args[..func.arity()]) {
                    *arg_type = types[arg as usize].value_type;
                    has_array_arg |= types[arg as usize].is_array;
                }
                let value_type = func.infer_result_type(arg_types);
                let is_broadcasting = matches!(func.return_type, ReturnType::Widest(_));
                NodeType {
                    value_type,
                    is_array: value_type.is_matrix() || (is_broadcasting && has_array_arg),
                }
            }
        });
    }
    types
}

/// Returns a hash that is equal for programs that differ only in the values of their constants.
pub fn compute_structure_hash(program: &Program) -> ProgramHash {
    const PLACEHOLDER_VALUE: f32 = 0.37;
    let mut template = program.clone();
    for constant in program.constants() {
        template.set_constant(&constant, PLACEHOLDER_VALUE);
    }
    Graph::new(&template).hash()
}

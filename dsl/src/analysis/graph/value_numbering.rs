//! Value numbering with constant folding: equal expressions share one node.

use super::node::{Node, NodeId};
use crate::analysis::liveness::Liveness;
use crate::ir::function::MAX_ARITY;
use crate::ir::{Arg, Expr, Func, Program, Var};
use rustc_hash::FxHashMap;

/// The nodes of the live statements of a program.
pub(super) struct NumberedProgram {
    pub table: NodeTable,
    /// The node that each variable holds at the `return`.
    variable_nodes: Vec<NodeId>,
}

impl NumberedProgram {
    /// Numbers `program`, whose state `i` becomes the input `state_numbering[i]`.
    pub fn new(program: &Program, liveness: &Liveness, state_numbering: &[usize]) -> Self {
        let mut table = NodeTable::with_capacity(2 * program.statements.len() + 8);
        let mut variable_nodes = vec![0; program.variable_count()];
        for parameter in program.parameters() {
            let input = match parameter.state_index() {
                Some(state_index) => Var::from_state_index(state_numbering[state_index]),
                None => parameter,
            };
            variable_nodes[parameter.index()] = table.intern_node(Node::Input(input));
        }
        for statement_index in liveness.statement_indices() {
            let statement = &program.statements[statement_index];
            let mut args = [0; MAX_ARITY];
            for (node, arg) in args.iter_mut().zip(statement.expr.args()) {
                *node = match *arg {
                    Arg::Var(var) => variable_nodes[var.index()],
                    Arg::Number(value) => table.intern_constant(value),
                };
            }
            variable_nodes[statement.target.index()] = match statement.expr {
                Expr::Copy(_) => args[0],
                Expr::Call(func, _) => table.intern_call(func, args),
            };
        }
        NumberedProgram {
            table,
            variable_nodes,
        }
    }

    pub fn get_node(&self, var: Var) -> NodeId {
        self.variable_nodes[var.index()]
    }
}

/// A set of distinct nodes.
pub(super) struct NodeTable {
    pub nodes: Vec<Node>,
    /// A digest of each node's whole expression. It only orders commutative arguments, so a
    /// collision can make equal programs hash differently, but never the reverse.
    digests: Vec<u64>,
    ids: FxHashMap<Node, NodeId>,
}

impl NodeTable {
    fn with_capacity(capacity: usize) -> NodeTable {
        NodeTable {
            nodes: Vec::with_capacity(capacity),
            digests: Vec::with_capacity(capacity),
            ids: FxHashMap::with_capacity_and_hasher(capacity, Default::default()),
        }
    }

    pub fn get_digest(&self, id: NodeId) -> u64 {
        self.digests[id as usize]
    }

    /// Interns `value`. All NaNs share one node.
    fn intern_constant(&mut self, value: f32) -> NodeId {
        let canonical_value = if value.is_nan() { f32::NAN } else { value };
        self.intern_node(Node::Constant(canonical_value.to_bits()))
    }

    /// Interns `func(args)`, folded to a constant if possible, with commutative arguments sorted.
    fn intern_call(&mut self, func: Func, mut args: [NodeId; MAX_ARITY]) -> NodeId {
        if let Some(values) = self.get_constant_values(&args[..func.arity()])
            && let Some(result) = func.fold_constants(values)
        {
            return self.intern_constant(result);
        }
        if func == Func::IF_EVERY
            && let Node::Constant(bits) = self.nodes[args[0] as usize]
        {
            args[0] = self.intern_constant(f32::from_bits(bits).round_ties_even().max(1.0));
        }
        if func.is_commutative && self.digests[args[0] as usize] > self.digests[args[1] as usize] {
            args.swap(0, 1);
        }
        self.intern_node(Node::Call(func, args))
    }

    /// Returns the values of `args`, padded with 0, if all of them are constants.
    fn get_constant_values(&self, args: &[NodeId]) -> Option<[f32; MAX_ARITY]> {
        let mut values = [0.0; MAX_ARITY];
        for (value, &arg) in values.iter_mut().zip(args) {
            let Node::Constant(bits) = self.nodes[arg as usize] else {
                return None;
            };
            *value = f32::from_bits(bits);
        }
        Some(values)
    }

    fn intern_node(&mut self, node: Node) -> NodeId {
        *self.ids.entry(node).or_insert_with(|| {
            self.digests.push(compute_digest(node, &self.digests));
            self.nodes.push(node);
            self.nodes.len() as NodeId - 1
        })
    }
}

/// Returns the digest of `node`, given the `digests` of earlier nodes. Program hashes depend on
/// this function, so it must not change.
fn compute_digest(node: Node, digests: &[u64]) -> u64 {
    const INPUT_SEED: u64 = 1 << 40;
    const CONSTANT_SEED: u64 = 2 << 40;
    const CALL_SEED: u64 = 3 << 40;
    let mix = |digest: u64, word: u64| {
        let product = (digest ^ word).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (product ^ (product >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    };
    match node {
        Node::Input(var) => mix(INPUT_SEED, var.0.into()),
        Node::Constant(bits) => mix(CONSTANT_SEED, bits.into()),
        Node::Call(func, args) => {
            let arg_digests = args[..func.arity()]
                .iter()
                .map(|&arg| digests[arg as usize]);
            arg_digests.fold(mix(CALL_SEED, func.opcode().into()), mix)
        }
    }
}

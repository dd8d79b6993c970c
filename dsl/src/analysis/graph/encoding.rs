//! The canonical order of nodes, and the bytes that are hashed. Stored runs depend on both.

use super::node::{Node, NodeId};

// The encoding of a call starts with its opcode, which is lower than these tags.
const INPUT_TAG: u8 = 253;
const CONSTANT_TAG: u8 = 254;
const ROOTS_TAG: u8 = 255;

/// The nodes that are reachable from some roots, in depth-first post-order.
pub(super) struct EncodedGraph {
    pub nodes: Vec<Node>,
    /// The roots, as indices into `nodes`.
    pub roots: Vec<NodeId>,
    pub bytes: Vec<u8>,
}

/// Renumbers and encodes the part of `nodes` that is reachable from `roots`.
pub(super) fn encode_graph(nodes: &[Node], roots: impl Iterator<Item = NodeId>) -> EncodedGraph {
    let mut encoder = Encoder {
        input_nodes: nodes,
        output_ids: vec![None; nodes.len()],
        output_nodes: Vec::with_capacity(nodes.len()),
        bytes: Vec::with_capacity(8 * nodes.len()),
    };
    let roots: Vec<NodeId> = roots.map(|root| encoder.encode_node(root)).collect();
    let mut bytes = encoder.bytes;
    bytes.push(ROOTS_TAG);
    bytes.extend(roots.iter().flat_map(|root| root.to_le_bytes()));
    EncodedGraph {
        nodes: encoder.output_nodes,
        roots,
        bytes,
    }
}

struct Encoder<'a> {
    input_nodes: &'a [Node],
    /// The new index of each of `input_nodes` that has been encoded.
    output_ids: Vec<Option<NodeId>>,
    output_nodes: Vec<Node>,
    bytes: Vec<u8>,
}

impl Encoder<'_> {
    /// Encodes the node `input_id` after its arguments, unless it is already encoded, and returns
    /// its new index.
    fn encode_node(&mut self, input_id: NodeId) -> NodeId {
        if let Some(output_id) = self.output_ids[input_id as usize] {
            return output_id;
        }
        let mut node = self.input_nodes[input_id as usize];
        match &mut node {
            Node::Input(var) => self.bytes.extend([INPUT_TAG, var.0 as u8]),
            Node::Constant(bits) => {
                self.bytes.push(CONSTANT_TAG);
                self.bytes.extend(bits.to_le_bytes());
            }
            Node::Call(func, args) => {
                let args = &mut args[..func.arity()];
                args.iter_mut()
                    .for_each(|arg| *arg = self.encode_node(*arg));
                self.bytes.push(func.opcode());
                args.iter()
                    .for_each(|arg| self.bytes.extend(arg.to_le_bytes()));
            }
        }
        let output_id = self.output_nodes.len() as NodeId;
        self.output_nodes.push(node);
        self.output_ids[input_id as usize] = Some(output_id);
        output_id
    }
}

//! The description of a model.

use super::activation::Activation;
use super::normalization::Norm;
use crate::data::TEXT_WINDOW_LENGTH;
use serde::{Deserialize, Serialize};

/// The examples or tokens in a micro-batch.
const MICRO_BATCH_COLUMN_COUNT: usize = 128;
/// Two vectors of the widest instruction set.
const MICRO_BATCH_IMAGE_COUNT: usize = 32;

/// How a transformer learns the order of its tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Positions {
    /// A trained embedding of each position is added to the token's.
    #[default]
    Learned,
    /// Queries and keys are rotated by angles proportional to their positions.
    Rotary,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A model's architecture, as a suite file describes it.
///
/// Its RON text is part of a task's fingerprint, so a new field must be omitted at its default.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Model {
    /// A multilayer perceptron.
    Mlp {
        /// The width of each hidden layer.
        hidden: Vec<usize>,
        /// The activation function of the hidden layers.
        #[serde(default)]
        activation: Activation,
    },
    /// An MLP of residual blocks, each with layer normalization and two dense layers.
    Residual {
        /// The width of every hidden layer.
        width: usize,
        /// The number of residual blocks.
        blocks: usize,
        /// The activation function between a block's two dense layers.
        #[serde(default)]
        activation: Activation,
    },
    /// 3x3 convolutions with ReLU, followed by an MLP. The first has stride 1, the others stride 2.
    Cnn {
        /// The number of output channels of each convolution.
        channels: Vec<usize>,
        /// The width of each hidden layer of the MLP.
        #[serde(default)]
        hidden: Vec<usize>,
    },
    /// A causal, pre-norm language model.
    Transformer {
        /// The embedding width.
        width: usize,
        /// The number of blocks, each with attention and a feed-forward network.
        blocks: usize,
        /// The number of attention heads, which must divide `width`.
        heads: usize,
        /// The sequence length in tokens.
        context: usize,
        /// The encoding of positions.
        #[serde(default, skip_serializing_if = "is_default")]
        positions: Positions,
        /// The normalization before attention, each feed-forward network and the output layer.
        #[serde(default, skip_serializing_if = "is_default")]
        norm: Norm,
        /// Whether each head's queries and keys are RMS-normalized.
        #[serde(default, rename = "qk_norm", skip_serializing_if = "is_default")]
        has_qk_norm: bool,
        /// The activation function of the feed-forward networks.
        #[serde(default, skip_serializing_if = "is_default")]
        activation: Activation,
    },
    /// A vision transformer, which only the PyTorch back end trains.
    Vit {
        /// The embedding width.
        width: usize,
        /// The number of blocks, each with attention and a feed-forward network.
        blocks: usize,
        /// The number of attention heads, which must divide `width`.
        heads: usize,
        /// The maximum number of patches along each side of an image.
        grid: usize,
    },
}

impl Model {
    /// Describes a transformer with the default options.
    pub fn new_transformer(width: usize, blocks: usize, heads: usize, context: usize) -> Model {
        Model::Transformer {
            width,
            blocks,
            heads,
            context,
            positions: Positions::default(),
            norm: Norm::default(),
            has_qk_norm: false,
            activation: Activation::default(),
        }
    }

    /// Returns the number of examples that pass through the network at a time, so that their
    /// activations stay in the cache.
    pub(super) fn get_micro_batch_size(&self) -> usize {
        match self {
            Model::Mlp { .. } | Model::Residual { .. } => MICRO_BATCH_COLUMN_COUNT,
            Model::Cnn { .. } | Model::Vit { .. } => MICRO_BATCH_IMAGE_COUNT,
            Model::Transformer { .. } => MICRO_BATCH_COLUMN_COUNT / TEXT_WINDOW_LENGTH,
        }
    }

    /// Returns the model with every width multiplied by `factor`. For a `Cnn`, only `channels`
    /// changes.
    pub fn with_width_factor(&self, factor: usize) -> Model {
        let mut model = self.clone();
        match &mut model {
            Model::Mlp { hidden: widths, .. }
            | Model::Cnn {
                channels: widths, ..
            } => widths.iter_mut().for_each(|width| *width *= factor),
            Model::Residual { width, .. }
            | Model::Transformer { width, .. }
            | Model::Vit { width, .. } => *width *= factor,
        }
        model
    }
}

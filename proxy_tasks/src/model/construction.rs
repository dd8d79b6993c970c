//! Builds the layers of a model, or only their tensors and their size.

use super::activation::Activation;
use super::architecture::{Model, Positions};
use super::attention::Attention;
use super::builder::{ModelSize, NetworkBuilder};
use super::convolution::{Convolution, convert_to_image_shape};
use super::dense::Dense;
use super::embedding::{Embedding, add_table};
use super::layer::{Residual, Sequential};
use super::loss::Loss;
use super::network::Network;
use super::normalization::{Norm, NormLayer};
use super::rotary::Rotary;
use crate::error::{InputError, format_option_value};
use crate::require;
use kernels::convolution::Geometry;

/// The maximum number of layers in a list, and of blocks.
const MAX_DEPTH: usize = 1000;
const MAX_WIDTH: usize = 1 << 16;

/// What a model needs to know about its data.
#[derive(Clone, Debug)]
pub struct ExampleShape {
    /// The shape of one example. For text, the number of its tokens.
    pub input_shape: Vec<usize>,
    /// The number of classes, of different tokens or of numeric targets.
    pub output_count: usize,
    /// Whether the examples are tokens.
    pub is_text: bool,
}

impl ExampleShape {
    /// Returns the number of input values in an example.
    pub fn count_features(&self) -> usize {
        self.input_shape.iter().product()
    }

    /// Returns the width of the output layer of a model that minimizes `loss`.
    pub fn count_outputs(&self, loss: Loss) -> usize {
        match loss {
            Loss::Reconstruction => self.count_features(),
            Loss::CrossEntropy | Loss::SquaredError => self.output_count,
        }
    }
}

/// The options of a transformer's blocks.
struct BlockOptions {
    head_count: usize,
    sequence_length: usize,
    positions: Positions,
    norm: Norm,
    has_qk_norm: bool,
    activation: Activation,
}

/// A model under construction. Unless `is_native`, the layers need not be able to run.
struct Construction {
    builder: NetworkBuilder,
    layers: Sequential,
    is_native: bool,
}

impl Model {
    /// Builds the native network for batches of `batch_size` examples.
    pub(crate) fn build(
        &self,
        shape: &ExampleShape,
        loss: Loss,
        batch_size: usize,
    ) -> Result<Network, InputError> {
        let Construction {
            builder, layers, ..
        } = self.construct(shape, loss, batch_size, true)?;
        Network::new(builder, layers, loss, self.get_micro_batch_size())
    }

    /// Returns the size of the model, without the limits of the native back end.
    pub(crate) fn compute_size(
        &self,
        shape: &ExampleShape,
        loss: Loss,
        batch_size: usize,
    ) -> Result<ModelSize, InputError> {
        let builder = self.construct(shape, loss, batch_size, false)?.builder;
        Ok(ModelSize {
            layout: builder.layout,
            step_flops: builder.step_flops,
            example_activation_count: builder.activation_count as usize / batch_size,
        })
    }

    fn construct(
        &self,
        shape: &ExampleShape,
        loss: Loss,
        batch_size: usize,
        is_native: bool,
    ) -> Result<Construction, InputError> {
        require!(
            shape.is_text == matches!(self, Model::Transformer { .. }),
            "text needs a Transformer and a Transformer needs text; change `model` or `data`"
        );
        require!(
            !shape.is_text || loss == Loss::CrossEntropy,
            "text requires the loss CrossEntropy, got {loss:?}; omit `loss`"
        );
        let mut model = Construction {
            builder: NetworkBuilder::new(shape.count_features(), batch_size),
            layers: Sequential::default(),
            is_native,
        };
        match *self {
            Model::Mlp {
                ref hidden,
                activation,
            } => model.push_hidden_layers(hidden, activation)?,
            Model::Residual {
                width,
                blocks,
                activation,
            } => {
                validate_blocks(width, blocks)?;
                model.push_dense(width, None);
                for _ in 0..blocks {
                    model.push_feed_forward_block(Norm::Layer, width, activation);
                }
                model.push_norm(Norm::Layer);
            }
            Model::Cnn {
                ref channels,
                ref hidden,
            } => {
                model.push_convolutions(&shape.input_shape, channels)?;
                model.push_hidden_layers(hidden, Activation::Relu)?;
            }
            Model::Transformer {
                width,
                blocks,
                heads,
                context,
                positions,
                norm,
                has_qk_norm,
                activation,
            } => {
                validate_blocks(width, blocks)?;
                let window_length = shape.count_features();
                require!(
                    window_length.is_multiple_of(context),
                    "`context` must be a divisor of {window_length}, got {context}"
                );
                let position_count = (positions == Positions::Learned).then_some(context);
                let embedding = Embedding::new(
                    &mut model.builder,
                    shape.output_count,
                    width,
                    position_count,
                );
                model.layers.push(embedding);
                let options = BlockOptions {
                    head_count: heads,
                    sequence_length: context,
                    positions,
                    norm,
                    has_qk_norm,
                    activation,
                };
                model.push_transformer_blocks(blocks, &options)?;
            }
            Model::Vit {
                width,
                blocks,
                heads,
                grid,
            } => {
                validate_blocks(width, blocks)?;
                let options = BlockOptions {
                    head_count: heads,
                    sequence_length: model.push_patch_embedding(&shape.input_shape, grid, width)?,
                    positions: Positions::Learned,
                    norm: Norm::Rms,
                    has_qk_norm: true,
                    activation: Activation::SquaredRelu,
                };
                model.push_transformer_blocks(blocks, &options)?;
                // The output layer reads the mean over patches.
                model.builder.column_count = batch_size;
            }
        }
        model.layers.push(Dense::new_output(
            &mut model.builder,
            shape.count_outputs(loss),
        ));
        Ok(model)
    }
}

impl Construction {
    fn push_dense(&mut self, width: usize, activation: Option<Activation>) {
        self.layers
            .push(Dense::new_hidden(&mut self.builder, width, activation));
    }

    fn push_norm(&mut self, norm: Norm) {
        self.layers.push(NormLayer::new(&mut self.builder, norm));
    }

    fn push_hidden_layers(
        &mut self,
        widths: &[usize],
        activation: Activation,
    ) -> Result<(), InputError> {
        validate_widths(widths)?;
        for &width in widths {
            self.push_dense(width, Some(activation));
        }
        Ok(())
    }

    fn push_convolutions(
        &mut self,
        input_shape: &[usize],
        channel_counts: &[usize],
    ) -> Result<(), InputError> {
        validate_widths(channel_counts)?;
        let mut image_shape = convert_to_image_shape(input_shape)?;
        for (index, &channel_count) in channel_counts.iter().enumerate() {
            let geometry = Geometry {
                input: image_shape,
                output_channel_count: channel_count,
                stride: if index == 0 { 1 } else { 2 },
            };
            image_shape = geometry.compute_output_shape();
            self.layers
                .push(Convolution::new(&mut self.builder, geometry));
        }
        Ok(())
    }

    /// Returns the number of patches, of which each axis has at most `grid`.
    fn push_patch_embedding(
        &mut self,
        input_shape: &[usize],
        grid: usize,
        width: usize,
    ) -> Result<usize, InputError> {
        require!(
            !self.is_native,
            "only the PyTorch back end has a Vit; use {}",
            format_option_value("backend", "torch")
        );
        require!(grid > 0, "`grid` is 0; use 1 or more");
        let image = convert_to_image_shape(input_shape)?;
        let [patch_height, patch_width] =
            [image.height, image.width].map(|side| side.div_ceil(grid));
        let patch_count = image.height.div_ceil(patch_height) * image.width.div_ceil(patch_width);
        self.builder.feature_count = image.channel_count * patch_height * patch_width;
        self.builder.column_count *= patch_count;
        self.push_dense(width, None);
        add_table(&mut self.builder, "position embedding", patch_count, width);
        Ok(patch_count)
    }

    /// Adds the blocks, and the normalization after them.
    fn push_transformer_blocks(
        &mut self,
        block_count: usize,
        options: &BlockOptions,
    ) -> Result<(), InputError> {
        let BlockOptions {
            head_count,
            sequence_length,
            positions,
            norm,
            ..
        } = *options;
        let width = self.builder.feature_count;
        require!(
            width.is_multiple_of(head_count),
            "`heads` must divide `width`, got {head_count} and {width}; change either"
        );
        let head_size = width / head_count;
        require!(
            positions == Positions::Learned || head_size.is_multiple_of(2),
            "`positions: Rotary` needs an even `width / heads`, got {width} / {head_count}; \
             change either"
        );
        for _ in 0..block_count {
            let builder = &mut self.builder;
            let mut branch = Sequential::default();
            branch.push(NormLayer::new(builder, norm));
            branch.push(Dense::new_hidden(builder, 3 * width, None));
            if options.has_qk_norm {
                branch.push(NormLayer::new_qk_norm(builder, head_count));
            }
            if self.is_native {
                if positions == Positions::Rotary {
                    branch.push(Rotary::new(builder, head_size, sequence_length));
                }
                branch.push(Attention::new(builder, head_count, sequence_length));
            } else {
                Attention::add_outputs(builder, head_count, sequence_length);
            }
            branch.push(Dense::new_hidden(builder, width, None));
            self.layers.push(Residual { branch });
            self.push_feed_forward_block(norm, 4 * width, options.activation);
        }
        self.push_norm(norm);
        Ok(())
    }

    fn push_feed_forward_block(&mut self, norm: Norm, hidden_width: usize, activation: Activation) {
        let builder = &mut self.builder;
        let width = builder.feature_count;
        let mut branch = Sequential::default();
        branch.push(NormLayer::new(builder, norm));
        branch.push(Dense::new_hidden(builder, hidden_width, Some(activation)));
        branch.push(Dense::new_hidden(builder, width, None));
        self.layers.push(Residual { branch });
    }
}

fn validate_blocks(width: usize, block_count: usize) -> Result<(), InputError> {
    require!(
        block_count <= MAX_DEPTH,
        "the model has {block_count} blocks; the limit is {MAX_DEPTH}"
    );
    validate_widths(&[width])
}

fn validate_widths(widths: &[usize]) -> Result<(), InputError> {
    require!(
        widths.len() <= MAX_DEPTH,
        "the model has {} layers; the limit is {MAX_DEPTH}",
        widths.len()
    );
    for width in widths {
        require!(
            (1..=MAX_WIDTH).contains(width),
            "a layer has width {width}; use 1 to {MAX_WIDTH}"
        );
    }
    Ok(())
}

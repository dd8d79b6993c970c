//! The fully connected layer, including its activation function.

use super::activation::Activation;
use super::builder::{Initializer, NetworkBuilder};
use super::layer::{BackwardContext, Layer, as_elements};
use dsl::{TensorRole, TensorSpec, Tensors, TensorsMut};
use kernels::{
    Epilogue, InitialValue, MatmulOptions, Matrix, Shape, matmul, nn, view_as_matrix,
    view_as_matrix_mut,
};
use ndarray::ArrayView2;

pub(super) struct Dense {
    pub weight_index: usize,
    pub bias_index: usize,
    weight_shape: Shape,
    activation: Option<Activation>,
    /// The previous layer's activation function, whose derivative `backward` applies.
    input_activation: Option<Activation>,
}

impl Dense {
    /// Creates a layer whose weight is a hidden matrix for `if_matrix`.
    pub fn new_hidden(
        builder: &mut NetworkBuilder,
        output_count: usize,
        activation: Option<Activation>,
    ) -> Dense {
        Dense::new(builder, output_count, activation, TensorRole::Matrix)
    }

    /// Creates the network's last layer, which has no activation function.
    pub fn new_output(builder: &mut NetworkBuilder, output_count: usize) -> Dense {
        Dense::new(builder, output_count, None, TensorRole::Output)
    }

    fn new(
        builder: &mut NetworkBuilder,
        output_count: usize,
        activation: Option<Activation>,
        weight_role: TensorRole,
    ) -> Dense {
        let input_count = builder.feature_count;
        // The default initialization of `torch.nn.Linear`.
        let initializer = Initializer {
            mean: 0.0,
            half_width: (input_count as f32).sqrt().recip(),
        };
        // The first layer skips the multiplication for its input's gradient.
        let matmul_count = if builder.layout.tensors().is_empty() {
            2
        } else {
            3
        };
        builder.add_output(output_count, 2 * matmul_count * input_count);
        let weight = TensorSpec {
            row_count: output_count,
            column_count: input_count,
            role: weight_role,
        };
        let bias = TensorSpec {
            row_count: output_count,
            column_count: 1,
            role: TensorRole::Vector,
        };
        let weight_kind = if weight_role == TensorRole::Output {
            "output weight"
        } else {
            "hidden weight"
        };
        Dense {
            weight_index: builder.add_tensor(weight_kind, weight, initializer),
            bias_index: builder.add_tensor("bias", bias, initializer),
            weight_shape: Shape::new(output_count, input_count),
            activation,
            input_activation: std::mem::replace(&mut builder.last_activation, activation),
        }
    }

    fn view_weight<'a>(&self, weights: &'a Tensors) -> ArrayView2<'a, f32> {
        view_as_matrix(&weights[self.weight_index], self.weight_shape)
    }
}

impl Layer for Dense {
    fn forward(&mut self, weights: Tensors, input: ArrayView2<f32>, output: &mut Matrix) {
        output.reshape(self.weight_shape.row_count, input.ncols());
        let options = MatmulOptions {
            initial_value: InitialValue::Bias(&weights[self.bias_index]),
            epilogue: match self.activation.and_then(Activation::negative_slope) {
                Some(slope) => Epilogue::LeakyRelu { slope },
                None => Epilogue::Identity,
            },
        };
        matmul(
            output.view_mut(),
            self.view_weight(&weights),
            input,
            options,
        );
        match self.activation {
            Some(Activation::Tanh) => nn::apply_tanh(output),
            Some(Activation::Sigmoid) => nn::apply_sigmoid(output),
            Some(Activation::SquaredRelu) => nn::run_vectorized(|| {
                // Unlike `max`, the comparison propagates NaN.
                let elements = output.iter_mut();
                elements.for_each(|x| *x = if *x < 0.0 { 0.0 } else { *x * *x })
            }),
            _ => {}
        }
    }

    fn backward(&mut self, weights: Tensors, gradients: &mut TensorsMut, context: BackwardContext) {
        let BackwardContext {
            input,
            output_gradient,
            input_gradient,
            is_first_micro_batch,
        } = context;
        let weight_gradient =
            view_as_matrix_mut(&mut gradients[self.weight_index], self.weight_shape);
        let options = MatmulOptions {
            initial_value: if is_first_micro_batch {
                InitialValue::Zero
            } else {
                InitialValue::Existing
            },
            epilogue: Epilogue::Identity,
        };
        matmul(weight_gradient, output_gradient, input.t(), options);
        nn::add_row_sums(
            as_elements(output_gradient),
            &mut gradients[self.bias_index],
        );
        let Some(input_gradient) = input_gradient else {
            return;
        };
        input_gradient.reshape(self.weight_shape.column_count, input.ncols());
        let activations = as_elements(input);
        let options = MatmulOptions {
            initial_value: InitialValue::Zero,
            epilogue: match self.input_activation.and_then(Activation::negative_slope) {
                Some(slope) => Epilogue::LeakyReluGradient { slope, activations },
                None => Epilogue::Identity,
            },
        };
        matmul(
            input_gradient.view_mut(),
            self.view_weight(&weights).t(),
            output_gradient,
            options,
        );
        let pairs = input_gradient.iter_mut().zip(activations);
        match self.input_activation {
            Some(Activation::Tanh) => {
                nn::run_vectorized(|| pairs.for_each(|(gradient, y)| *gradient *= 1.0 - y * y))
            }
            Some(Activation::Sigmoid) => {
                nn::run_vectorized(|| pairs.for_each(|(gradient, y)| *gradient *= y * (1.0 - y)))
            }
            Some(Activation::SquaredRelu) => {
                nn::run_vectorized(|| pairs.for_each(|(gradient, y)| *gradient *= 2.0 * y.sqrt()))
            }
            _ => {}
        }
    }
}

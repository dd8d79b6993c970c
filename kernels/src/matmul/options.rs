//! The operations that are fused into a matrix multiplication.

/// The value to which the product is added.
#[derive(Clone, Copy, Default)]
pub enum InitialValue<'a> {
    /// Zero.
    #[default]
    Zero,
    /// One bias for each row of the result.
    Bias(&'a [f32]),
    /// The current contents of the result.
    Existing,
}

/// The function that is applied to each element of the result before it is stored.
#[derive(Clone, Copy, Default)]
pub enum Epilogue<'a> {
    /// Stores the element unchanged.
    #[default]
    Identity,
    /// Applies leaky ReLU, which propagates NaN.
    LeakyRelu {
        /// The slope for negative inputs; 0 gives ReLU.
        slope: f32,
    },
    /// Multiplies by the derivative of leaky ReLU.
    LeakyReluGradient {
        /// The slope for negative inputs; 0 gives ReLU.
        slope: f32,
        /// The outputs of the forward pass, with the same memory layout as the result.
        activations: &'a [f32],
    },
}

/// The options of `matmul`. The default computes the plain product.
#[derive(Clone, Copy, Default)]
pub struct MatmulOptions<'a> {
    /// The value to which the product is added.
    pub initial_value: InitialValue<'a>,
    /// The function that is applied to the sum.
    pub epilogue: Epilogue<'a>,
}

//! Which pixels a convolution connects.

/// The dimensions of one example. A 1-D signal is an image of height 1.
#[derive(Clone, Copy)]
pub struct ImageShape {
    /// The number of channels.
    pub channel_count: usize,
    /// The number of rows of pixels.
    pub height: usize,
    /// The number of columns of pixels.
    pub width: usize,
}

impl ImageShape {
    /// Returns `height * width`.
    pub fn count_pixels(self) -> usize {
        self.height * self.width
    }

    /// Returns the number of values in an example.
    pub fn count_features(self) -> usize {
        self.channel_count * self.count_pixels()
    }
}

/// A pair of pixels that one kernel element connects.
#[derive(Clone, Copy)]
pub struct Connection {
    /// The index of the pixel in the input.
    pub input_pixel: usize,
    /// The index of the pixel in the output.
    pub output_pixel: usize,
}

/// A convolution with zero padding. Its kernel is 3x3, or 1x3 if the input's height is 1.
#[derive(Clone, Copy)]
pub struct Geometry {
    /// The shape of the input.
    pub input: ImageShape,
    /// The number of output channels.
    pub output_channel_count: usize,
    /// The distance between the centers of two patches.
    pub stride: usize,
}

impl Geometry {
    /// Returns the shape of the output.
    pub fn compute_output_shape(self) -> ImageShape {
        ImageShape {
            channel_count: self.output_channel_count,
            height: self.input.height.div_ceil(self.stride),
            width: self.input.width.div_ceil(self.stride),
        }
    }

    /// Returns the number of elements in the kernel.
    pub fn count_kernel_elements(self) -> usize {
        if self.input.height > 1 { 9 } else { 3 }
    }

    /// Lists the connections of each kernel element, by ascending pixel. Padding has none.
    pub fn list_connections(self) -> Vec<Vec<Connection>> {
        let output = self.compute_output_shape();
        let y_radius = usize::from(self.input.height > 1);
        let list_element_connections = |element: usize| {
            let find_connection = |output_pixel: usize| {
                let y = (output_pixel / output.width * self.stride + element / 3)
                    .checked_sub(y_radius)?;
                let x = (output_pixel % output.width * self.stride + element % 3).checked_sub(1)?;
                (y < self.input.height && x < self.input.width).then_some(Connection {
                    input_pixel: y * self.input.width + x,
                    output_pixel,
                })
            };
            (0..output.count_pixels())
                .filter_map(find_connection)
                .collect()
        };
        (0..self.count_kernel_elements())
            .map(list_element_connections)
            .collect()
    }
}

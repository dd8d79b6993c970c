//! The patch matrix of a convolution (im2col). It has one row for each input channel and kernel
//! element, and one column for each output pixel and example.

use super::layer::add_in_place;
use kernels::convolution::{Connection, Geometry};
use kernels::{Matrix, nn};

/// Calls a method with `$batch_size` as its constant parameter, so that a segment needs no loop.
macro_rules! call_with_batch_size {
    ($batch_size:expr, $receiver:ident.$method:ident $arguments:tt) => {
        call_with_batch_size!($batch_size, $receiver.$method $arguments, 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    ($batch_size:expr, $receiver:ident.$method:ident $arguments:tt, $($size:literal)*) => {
        match $batch_size {
            $($size => $receiver.$method::<$size> $arguments,)*
            _ => unreachable!("only a batch that is narrower than a vector has patches"),
        }
    };
}

pub(super) struct Patches {
    geometry: Geometry,
    connections: Vec<Vec<Connection>>,
}

impl Patches {
    pub fn new(geometry: Geometry) -> Patches {
        Patches {
            geometry,
            connections: geometry.list_connections(),
        }
    }

    /// Calls `visit(patch_index, input_index)` for each pair of batch-sized segments that hold the same
    /// values.
    #[inline(always)]
    fn visit_segments(&self, mut visit: impl FnMut(usize, usize)) {
        let input = self.geometry.input;
        let output_pixel_count = self.geometry.compute_output_shape().count_pixels();
        for channel in 0..input.channel_count {
            let input_offset = channel * input.count_pixels();
            for (kernel_element, connections) in self.connections.iter().enumerate() {
                let patch_offset =
                    (channel * self.connections.len() + kernel_element) * output_pixel_count;
                for connection in connections {
                    visit(
                        patch_offset + connection.output_pixel,
                        input_offset + connection.input_pixel,
                    );
                }
            }
        }
    }

    /// Sets `patches` to the patch matrix of `input`.
    pub fn gather_matrix(&self, input: &[f32], patches: &mut Matrix) {
        let batch_size = input.len() / self.geometry.input.count_features();
        patches.reshape(
            self.geometry.input.channel_count * self.connections.len(),
            self.geometry.compute_output_shape().count_pixels() * batch_size,
        );
        patches.fill(0.0);
        call_with_batch_size!(batch_size, self.copy_segments(input, patches));
    }

    fn copy_segments<const BATCH_SIZE: usize>(&self, input: &[f32], patches: &mut [f32]) {
        let (input, _) = input.as_chunks::<BATCH_SIZE>();
        let (patches, _) = patches.as_chunks_mut();
        self.visit_segments(|patch_index, input_index| patches[patch_index] = input[input_index]);
    }

    /// Computes `input_gradient`, including the derivative of the ReLU that produced `input`.
    pub fn scatter_gradient(
        &self,
        patch_gradient: &[f32],
        input: &[f32],
        input_gradient: &mut [f32],
    ) {
        let batch_size = input.len() / self.geometry.input.count_features();
        input_gradient.fill(0.0);
        call_with_batch_size!(
            batch_size,
            self.add_segments(patch_gradient, input_gradient)
        );
        let pairs = input_gradient.iter_mut().zip(input);
        nn::run_vectorized(|| {
            pairs.for_each(|(gradient, &x)| *gradient *= f32::from(u8::from(x > 0.0)))
        });
    }

    fn add_segments<const BATCH_SIZE: usize>(
        &self,
        patch_gradient: &[f32],
        input_gradient: &mut [f32],
    ) {
        let (terms, _) = patch_gradient.as_chunks::<BATCH_SIZE>();
        let (sums, _) = input_gradient.as_chunks_mut::<BATCH_SIZE>();
        self.visit_segments(|patch_index, input_index| {
            // With a copy of the terms, the compiler knows that they do not alias the sums.
            add_in_place(&mut sums[input_index], &{ terms[patch_index] })
        });
    }
}

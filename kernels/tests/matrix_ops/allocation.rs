//! Tests that `run` does not allocate after `reserve_scratch`.

use crate::support::{Spectrum, TestMatrix, create_rng};
use optforge_kernels::Shape;
use optforge_kernels::matrix_ops::{MatrixInputs, MatrixKernel, Scratch};
use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

thread_local!(static ALLOCATION_COUNT: Cell<usize> = const { Cell::new(0) });

struct CountingAllocator;

// SAFETY: every call is forwarded to `System`.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        ALLOCATION_COUNT.set(ALLOCATION_COUNT.get() + 1);
        // SAFETY: the caller's guarantees are those that `System` requires.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: `System` allocated `pointer` with `layout`.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn assert_no_allocation(kernel: MatrixKernel, inputs: &MatrixInputs) {
    let mut scratch = Scratch::default();
    let mut output = vec![0.0; inputs.output_shape.element_count()];
    kernel.reserve_scratch(inputs.x.shape, inputs.output_shape, &mut scratch);
    let initial_count = ALLOCATION_COUNT.get();
    kernel.run(inputs, &mut output, &mut scratch);
    assert_eq!(
        ALLOCATION_COUNT.get(),
        initial_count,
        "{kernel:?} on {:?}",
        inputs.x.shape
    );
}

#[test]
fn rectangular_kernels_do_not_allocate() {
    let rng = &mut create_rng(1);
    for [rows, columns] in [[1, 1], [1, 9], [9, 1], [5, 70], [300, 33], [64, 64]] {
        let x = TestMatrix::generate(rng, rows, columns);
        let check = |kernel, output_shape| {
            assert_no_allocation(
                kernel,
                &MatrixInputs {
                    y: x.as_operand(true),
                    ..x.as_inputs(output_shape)
                },
            )
        };
        check(MatrixKernel::RowMeans, Shape::new(rows, 1));
        check(MatrixKernel::ColumnMeans, Shape::new(1, columns));
        check(MatrixKernel::Broadcast, x.shape);
        check(MatrixKernel::Transpose, Shape::new(columns, rows));
        check(MatrixKernel::Identity, Shape::new(rows, rows));
        check(MatrixKernel::Orthogonalize, x.shape);
        check(MatrixKernel::Product, Shape::new(rows, rows));
        check(MatrixKernel::Gram, Shape::new(rows, rows));
    }
}

#[test]
fn decompositions_do_not_allocate() {
    let rng = &mut create_rng(2);
    for side in [1, 2, 9, 32, 70] {
        for spectrum in Spectrum::ALL {
            let a = spectrum.generate(rng, side);
            for exponent in [-1.0, -0.5, -0.25, 0.3] {
                let inputs = MatrixInputs {
                    y: a.as_operand(false),
                    scalars: [exponent, 1e-2],
                    ..a.as_inputs(a.shape)
                };
                assert_no_allocation(MatrixKernel::RefineBasis, &inputs);
                assert_no_allocation(MatrixKernel::Power, &inputs);
            }
        }
    }
}

//! Tests backpropagation against central differences.

use dsl::{Graph, Optimizer, builtin};
use optforge_proxy_tasks::data::{Batch, DatasetCache};
use optforge_proxy_tasks::model::{Activation, Loss, Model};
use optforge_proxy_tasks::rng::create_rng;
use optforge_proxy_tasks::spec::TaskSpec;
use optforge_proxy_tasks::training::Task;
use rand::RngExt;

/// Large steps cross the kinks of ReLU and small steps amplify rounding errors, so a derivative is
/// accepted if it matches at any of these step sizes.
const STEP_SIZES: [f32; 7] = [1e-2, 3e-2, 1e-1, 3e-3, 1e-3, 3e-4, 1e-4];

fn compute_norm(values: &[f32]) -> f32 {
    values.iter().map(|x| x * x).sum::<f32>().sqrt()
}

/// Estimates the derivative of `function` at 0 as the mean of `sample_count` central differences
/// with steps slightly below `step_size`. The mean reduces the rounding error.
fn estimate_derivative(
    function: &mut impl FnMut(f32) -> f32,
    step_size: f32,
    sample_count: usize,
) -> f32 {
    let differences = (0..sample_count).map(|sample| {
        let step = step_size * (1.0 - sample as f32 / 40.0);
        (function(step) - function(-step)) / (2.0 * step)
    });
    differences.sum::<f32>() / sample_count as f32
}

/// Checks each tensor's directional derivative along its gradient and along a random direction.
fn assert_gradients_match_differences(spec: TaskSpec, datasets: &DatasetCache) {
    let task = Task::new(spec, datasets).unwrap();
    let mut network = task.build_network();
    let rng = &mut create_rng("test", &[]);
    // The optimizer only provides the storage for weights and gradients.
    let graph = Graph::new(&builtin::get_program("sgd").unwrap());
    let mut optimizer = Optimizer::new(&graph, network.layout().clone(), 1);
    network.initialize_weights(&mut optimizer.weights_mut(), 1.0, rng);
    let example_indices: Vec<u32> = (0..task.spec.batch_size as u32).collect();
    let mut batch = Batch::default();
    task.get_dataset()
        .unwrap()
        .gather_batch(&example_indices, &mut batch);
    let (weights, mut gradients) = optimizer.weights_and_gradients();
    let loss = network.compute_gradients(weights, &batch, 1.0, &mut gradients);
    for tensor_index in 0..network.layout().tensors().len() {
        let gradient = optimizer.weights_and_gradients().1[tensor_index].to_vec();
        let initial_weights = optimizer.weights_mut()[tensor_index].to_vec();
        let random_direction = gradient
            .iter()
            .map(|_| rng.random_range(-1.0..1.0))
            .collect();
        assert!(compute_norm(&gradient) > 0.0);
        for direction in [gradient.clone(), random_direction] {
            let direction_norm = compute_norm(&direction);
            let expected: f32 = gradient
                .iter()
                .zip(&direction)
                .map(|(g, d)| g * d / direction_norm)
                .sum();
            let mut compute_loss = |distance: f32| {
                let weights = &mut optimizer.weights_mut()[tensor_index];
                for ((weight, initial), d) in
                    weights.iter_mut().zip(&initial_weights).zip(&direction)
                {
                    *weight = initial + distance * d / direction_norm;
                }
                let weights = optimizer.weights_and_gradients().0;
                network.compute_metrics(weights, &batch).loss as f32
            };
            let tolerance = 0.01 * expected.abs() + 2e-3 * compute_norm(&gradient) + 2e-6 * loss;
            let mut estimates = Vec::new();
            let has_match = [1, 16].into_iter().any(|sample_count| {
                STEP_SIZES.into_iter().any(|step_size| {
                    let estimate = estimate_derivative(&mut compute_loss, step_size, sample_count);
                    estimates.push(estimate);
                    (estimate - expected).abs() < tolerance
                })
            });
            assert!(
                has_match,
                "tensor {tensor_index} of {:?}: got {estimates:?}, expected {expected} ± {tolerance}",
                task.spec
            );
            optimizer.weights_mut()[tensor_index].copy_from_slice(&initial_weights);
        }
    }
}

#[test]
fn mlp_gradients_match_for_all_activations_losses_and_shapes() {
    let datasets = DatasetCache::default();
    for activation in [
        Activation::Relu,
        Activation::LeakyRelu,
        Activation::Tanh,
        Activation::Sigmoid,
        Activation::SquaredRelu,
    ] {
        for loss in [Loss::CrossEntropy, Loss::SquaredError, Loss::Reconstruction] {
            for (hidden, batch_size) in [
                (vec![], 8),
                (vec![32], 1),
                (vec![13, 50], 7),
                (vec![9, 20, 17], 33),
            ] {
                let model = Model::Mlp { hidden, activation };
                let mut spec = TaskSpec::new("test", "fashion7", model, batch_size, 1);
                spec.loss = Some(loss);
                assert_gradients_match_differences(spec, &datasets);
            }
        }
    }
}

#[test]
fn residual_cnn_and_transformer_gradients_match() {
    let datasets = DatasetCache::default();
    for (dataset_name, model, batch_size) in [
        (
            "digits",
            Model::Residual {
                width: 13,
                blocks: 2,
                activation: Activation::Relu,
            },
            11,
        ),
        (
            "mnist1d",
            Model::Residual {
                width: 16,
                blocks: 1,
                activation: Activation::Tanh,
            },
            16,
        ),
        (
            "fashion7",
            Model::Cnn {
                channels: vec![3, 5, 4],
                hidden: vec![9],
            },
            5,
        ),
        (
            "digits",
            Model::Cnn {
                channels: vec![8, 8],
                hidden: vec![],
            },
            16,
        ),
        (
            "mnist1d",
            Model::Cnn {
                channels: vec![4, 6],
                hidden: vec![],
            },
            8,
        ),
        ("bierce", Model::new_transformer(12, 2, 3, 4), 1),
        ("bierce", Model::new_transformer(6, 1, 2, 1), 1),
        (
            "digits",
            Model::Cnn {
                channels: vec![2, 3],
                hidden: vec![],
            },
            1,
        ),
        ("bierce", Model::new_transformer(16, 1, 2, 32), 3),
    ] {
        let spec = TaskSpec::new("test", dataset_name, model, batch_size, 1);
        assert_gradients_match_differences(spec, &datasets);
    }
}

#[test]
fn gradients_match_with_each_transformer_option() {
    let datasets = DatasetCache::default();
    let options = [
        "positions: Rotary",
        "norm: Rms",
        "qk_norm: true",
        "activation: SquaredRelu",
    ];
    for options in options
        .map(String::from)
        .into_iter()
        .chain([options.join(", ")])
    {
        let text = format!("Transformer(width: 12, blocks: 1, heads: 2, context: 16, {options})");
        let spec = TaskSpec::new("test", "opticks", ron::from_str(&text).unwrap(), 1, 1);
        assert_gradients_match_differences(spec, &datasets);
    }
}

#[test]
fn gradients_match_over_several_micro_batches() {
    let datasets = DatasetCache::default();
    for (dataset_name, model, loss, batch_size) in [
        ("digits", "Mlp(hidden: [9])", Loss::SquaredError, 300),
        ("digits", "Mlp(hidden: [9])", Loss::Reconstruction, 201),
        (
            "digits",
            "Residual(width: 8, blocks: 1)",
            Loss::CrossEntropy,
            290,
        ),
        ("fashion7", "Cnn(channels: [3, 4])", Loss::CrossEntropy, 53),
        (
            "opticks",
            "Transformer(width: 8, blocks: 1, heads: 2, context: 64)",
            Loss::CrossEntropy,
            5,
        ),
    ] {
        let model = ron::from_str(model).unwrap();
        let mut spec = TaskSpec::new("test", dataset_name, model, batch_size, 1);
        spec.loss = Some(loss);
        assert_gradients_match_differences(spec, &datasets);
    }
}

//! The native training loop.

use super::outcome::{CURVE_POINT_COUNT, Outcome, SHARD_COUNT};
use super::sampler::Sampler;
use super::task::{MIN_SCORING_BATCH_SIZE, Task};
use crate::data::{Batch, Dataset, Split};
use crate::model::{Metrics, Network};
use crate::rng::create_rng;
use dsl::{Graph, Optimizer};

/// Part of the key of every native job. Increment it with any change to a training result.
pub const ENGINE_VERSION: u32 = 4;

// Keys of the random number generators of one training run.
const WEIGHT_RNG_KEY: u64 = 0;
const BATCH_RNG_KEY: u64 = 1;
const SCORING_RNG_KEY: u64 = 2;

/// Trains on a native task with `graph` as the optimizer. Returns `None` once `should_stop`
/// returns true.
///
/// The initial weights and the batches depend only on `seed` and the task's name, so all programs
/// get the same ones. A program whose square values are too large for the model diverges at once.
pub fn train_task(
    task: &Task,
    graph: &Graph,
    seed: u64,
    should_stop: &dyn Fn() -> bool,
) -> Option<Outcome> {
    if should_stop() {
        return None;
    }
    if task.has_oversized_square(graph) {
        return Some(Outcome::from_divergence(0));
    }
    let mut trainer = Trainer::new(task, graph, seed);
    let step_count = task.spec.step_count;
    let mut loss_sums = [0.0; CURVE_POINT_COUNT];
    let mut loss_counts = [0.0; CURVE_POINT_COUNT];
    for step_index in 0..step_count {
        if should_stop() {
            return None;
        }
        let loss = trainer.run_step(step_index);
        if !loss.is_finite() || trainer.optimizer.has_diverged() {
            return Some(Outcome::from_divergence(step_index + 1));
        }
        let point_index = step_index as usize * CURVE_POINT_COUNT / step_count as usize;
        loss_sums[point_index] += loss;
        loss_counts[point_index] += 1.0;
    }
    if !trainer.optimizer.are_weights_finite() {
        return Some(Outcome::from_divergence(step_count));
    }
    let mut outcome = trainer.score_model();
    if task.spec.scored_split == Split::Test && step_count as usize >= CURVE_POINT_COUNT {
        outcome.curve = Some(std::array::from_fn(|index| {
            loss_sums[index] / loss_counts[index]
        }));
    }
    Some(outcome)
}

/// A native training run in progress.
pub struct Trainer<'a> {
    task: &'a Task,
    dataset: &'a Dataset,
    seed: u64,
    network: Network,
    /// The compiled program, with the weights, gradients and state.
    pub optimizer: Optimizer,
    sampler: Sampler,
    batch_examples: Vec<u32>,
    /// The batch of the latest step.
    pub batch: Batch,
}

impl<'a> Trainer<'a> {
    /// Initializes the model.
    ///
    /// # Panics
    /// If the task's back end is not native.
    pub fn new(task: &'a Task, graph: &Graph, seed: u64) -> Self {
        let spec = &task.spec;
        let dataset = task.get_dataset().expect("the back end is native");
        let network = task.build_network();
        let mut optimizer = Optimizer::new(graph, network.layout().clone(), spec.step_count.into());
        network.initialize_weights(
            &mut optimizer.weights_mut(),
            spec.initial_scale,
            &mut create_rng(&spec.name, &[seed, WEIGHT_RNG_KEY]),
        );
        let sampler = Sampler::new(
            dataset.get_split_range(Split::Train),
            spec.train_example_count.unwrap_or(usize::MAX),
            create_rng(&spec.name, &[seed, BATCH_RNG_KEY]),
        );
        Trainer {
            task,
            dataset,
            seed,
            network,
            optimizer,
            sampler,
            batch_examples: vec![0; spec.batch_size],
            batch: Batch::default(),
        }
    }

    /// Takes the step with the zero-based `step_index`, and returns the loss of its batch.
    pub fn run_step(&mut self, step_index: u32) -> f32 {
        let spec = &self.task.spec;
        self.batch_examples
            .fill_with(|| self.sampler.draw_example());
        self.dataset
            .gather_batch(&self.batch_examples, &mut self.batch);
        let (weights, mut gradients) = self.optimizer.weights_and_gradients();
        let loss = self.network.compute_gradients(
            weights,
            &self.batch,
            spec.gradient_scale,
            &mut gradients,
        );
        self.optimizer
            .step(spec.schedule.compute_value(step_index, spec.step_count));
        loss
    }

    fn score_model(mut self) -> Outcome {
        let spec = &self.task.spec;
        let fold_count = spec.fold_count.unwrap_or(1);
        let fold = self
            .dataset
            .get_split_range(spec.scored_split)
            .skip((self.seed % fold_count as u64) as usize)
            .step_by(fold_count);
        let rng = create_rng(&spec.name, &[self.seed, SCORING_RNG_KEY]);
        let examples = Sampler::new(fold, spec.max_scored_example_count, rng).into_examples();
        let Metrics { loss, accuracy } = self.compute_metrics(&examples);
        if !loss.is_finite() {
            return Outcome::from_divergence(spec.step_count);
        }
        Outcome {
            accuracy,
            shard_losses: self.compute_shard_losses(examples),
            ..Outcome::from_loss(loss, spec.step_count)
        }
    }

    fn compute_shard_losses(&mut self, mut examples: Vec<u32>) -> Option<[f32; SHARD_COUNT]> {
        if !self.task.scores_shards() || examples.len() < SHARD_COUNT {
            return None;
        }
        // The rows of a group are adjacent, so in this order they mostly share a shard.
        examples.sort_unstable();
        let get_start = |shard_index: usize| shard_index * examples.len() / SHARD_COUNT;
        Some(std::array::from_fn(|index| {
            let shard = &examples[get_start(index)..get_start(index + 1)];
            self.compute_metrics(shard).loss as f32
        }))
    }

    fn compute_metrics(&mut self, examples: &[u32]) -> Metrics {
        let weights = self.optimizer.evaluation_weights();
        let mut loss = 0.0;
        let mut accuracy = Some(0.0);
        for chunk in examples.chunks(self.task.spec.batch_size.max(MIN_SCORING_BATCH_SIZE)) {
            let fraction = chunk.len() as f64 / examples.len() as f64;
            self.dataset.gather_batch(chunk, &mut self.batch);
            let metrics = self.network.compute_metrics(weights, &self.batch);
            loss += fraction * metrics.loss;
            accuracy = accuracy
                .zip(metrics.accuracy)
                .map(|(sum, chunk_accuracy)| sum + fraction * chunk_accuracy);
        }
        Metrics { loss, accuracy }
    }
}

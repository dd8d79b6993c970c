//! A checked task description, bound to its back end.

use super::task_data::TaskData;
use crate::data::{DataSource, Dataset, DatasetCache, Split};
use crate::error::InputError;
use crate::model::{Loss, Model, ModelSize, Network};
use crate::require;
use crate::spec::{Backend, ModelSource, Suite, TaskSpec};
use dsl::analysis::{FLOPS_PER_COST_UNIT, find_oversized_square};
use dsl::{Graph, Layout, Optimizer};
use std::sync::Arc;

/// A split with fewer predictions than this has a sampling error that intervals must include.
pub const SMALL_SPLIT_SIZE: usize = 1000;
/// Scoring uses the task's batch size, but at least this.
pub(super) const MIN_SCORING_BATCH_SIZE: usize = 8;
/// Float32 arithmetic does not resolve smaller losses, so no program can win by rounding to 0.
const MIN_LOSS_FLOOR: f64 = 1e-7;
/// The rule of three: `n` examples without an error allow an error rate of `3 / n` at 95%.
const UNRESOLVED_ERROR_COUNT: f64 = 3.0;
/// An evaluator's cost is unknown, so all its steps count alike.
const EVALUATOR_STEP_FLOPS: f64 = 1e6;

/// A task that is ready to run.
#[derive(Debug)]
pub struct Task {
    /// The description.
    pub spec: TaskSpec,
    fingerprint: [u8; 32],
    loss_floor: f64,
    /// `None` for an evaluator's task.
    workload: Option<Workload>,
}

/// What a built-in model needs beside the description.
#[derive(Debug)]
pub struct Workload {
    /// The examples.
    pub data: TaskData,
    /// The loss, which may have been inferred.
    pub loss: Loss,
    /// The model's tensors, operations and activations.
    pub size: ModelSize,
    model: Model,
    /// The elements of the batch, the activations and their gradients, on the native back end.
    buffer_element_count: usize,
}

/// Loads the data of a suite, and checks every task.
pub fn prepare_suite(suite: &Suite, datasets: &DatasetCache) -> Result<Vec<Arc<Task>>, InputError> {
    suite.check()?;
    let prepare_task = |spec: &TaskSpec| match Task::new(spec.clone(), datasets) {
        Ok(task) => Ok(Arc::new(task)),
        Err(error) => {
            Err(error.with_location(format!("suite {}, task `{}`", suite.name, spec.name)))
        }
    };
    suite.tasks.iter().map(prepare_task).collect()
}

/// The same as [`prepare_suite`], with no tasks for `None`.
pub fn prepare_optional_suite(
    suite: Option<&Suite>,
    datasets: &DatasetCache,
) -> Result<Vec<Arc<Task>>, InputError> {
    suite.map_or(Ok(Vec::new()), |suite| prepare_suite(suite, datasets))
}

fn serialize_spec(spec: &TaskSpec) -> String {
    ron::to_string(spec).expect("task descriptions serialize")
}

impl Task {
    /// Checks `spec`, and loads its data.
    pub fn new(spec: TaskSpec, datasets: &DatasetCache) -> Result<Task, InputError> {
        let source = spec.get_data_source();
        let data = source
            .map(|source| TaskData::load(&spec, &source, datasets))
            .transpose()?;
        Task::with_data(spec, data)
    }

    /// Checks `spec` against data that is already loaded. Only an evaluator's task has none.
    pub fn with_dataset(spec: TaskSpec, dataset: Option<Arc<Dataset>>) -> Result<Task, InputError> {
        Task::with_data(spec, dataset.map(TaskData::Examples))
    }

    fn with_data(spec: TaskSpec, data: Option<TaskData>) -> Result<Task, InputError> {
        spec.check()?;
        match (spec.model.clone(), data) {
            (ModelSource::Builtin(model), Some(data)) => {
                Task::with_builtin_model(spec, model, data)
            }
            (ModelSource::Evaluator { .. }, None) => Ok(Task {
                fingerprint: blake3::hash(serialize_spec(&spec).as_bytes()).into(),
                spec,
                loss_floor: MIN_LOSS_FLOOR,
                workload: None,
            }),
            _ => Err(InputError(
                "a built-in model needs data, and an External model takes none".into(),
            )),
        }
    }

    fn with_builtin_model(
        spec: TaskSpec,
        model: Model,
        data: TaskData,
    ) -> Result<Task, InputError> {
        let scored_size = data.count_examples(spec.scored_split);
        let fold_count = spec.fold_count.unwrap_or(1);
        require!(
            (1..=scored_size).contains(&fold_count),
            "folds is {fold_count}; use 1 to {scored_size}, the size of the scored split"
        );
        let train_size = data.count_examples(Split::Train);
        let train_example_count = spec.train_example_count.unwrap_or(train_size);
        require!(
            (1..=train_size).contains(&train_example_count),
            "train_examples is {train_example_count}; use 1 to {train_size}, the size of the \
             training split"
        );
        let shape = data.get_shape();
        require!(
            spec.vocabulary_size.is_none() || shape.is_text,
            "`vocabulary` applies only to text; omit it"
        );
        let has_classes = data.has_classes();
        let loss = match spec.loss {
            Some(loss) => loss,
            None if has_classes => Loss::CrossEntropy,
            None => Loss::SquaredError,
        };
        require!(
            has_classes || loss != Loss::CrossEntropy,
            "the targets are numbers, not classes; use `loss: SquaredError`"
        );
        let (size, buffer_element_count) = if spec.backend == Backend::Native {
            let network = model.build(&shape, loss, spec.batch_size)?;
            // Activations have gradients. The inputs of a whole batch are stored too.
            let scoring_batch_size = spec.batch_size.max(MIN_SCORING_BATCH_SIZE);
            let input_count = scoring_batch_size * shape.count_features();
            (
                network.get_size(),
                2 * network.count_activations(scoring_batch_size) + input_count,
            )
        } else {
            (model.compute_size(&shape, loss, spec.batch_size)?, 0)
        };

        // The data's fingerprint covers the content, so its location and columns are left out.
        let mut content = spec.clone();
        content.loss = Some(loss);
        content.set_data_source(DataSource {
            kind: spec.kind,
            vocabulary_size: spec.vocabulary_size,
            ..DataSource::default()
        });
        let fingerprint =
            blake3::keyed_hash(&data.get_fingerprint(), serialize_spec(&content).as_bytes());

        let mut loss_floor = MIN_LOSS_FLOOR;
        if loss == Loss::CrossEntropy {
            let example_count = data
                .count_independent_examples(spec.scored_split)
                .min(scored_size / fold_count)
                .min(spec.max_scored_example_count);
            let prediction_count = example_count * data.count_predictions_per_example();
            loss_floor = loss_floor.max(UNRESOLVED_ERROR_COUNT / prediction_count as f64);
        }
        Ok(Task {
            spec,
            fingerprint: fingerprint.into(),
            loss_floor,
            workload: Some(Workload {
                data,
                loss,
                size,
                model,
                buffer_element_count,
            }),
        })
    }

    /// Returns the task with a modified description, such as another horizon, on the same data.
    pub fn create_variant(
        &self,
        modify: impl FnOnce(&mut TaskSpec),
    ) -> Result<Arc<Task>, InputError> {
        let mut spec = self.spec.clone();
        modify(&mut spec);
        let data = self.get_workload().map(|workload| workload.data.clone());
        Task::with_data(spec, data).map(Arc::new)
    }

    /// Returns `None` for an evaluator's task.
    pub fn get_workload(&self) -> Option<&Workload> {
        self.workload.as_ref()
    }

    /// Returns the data if it is in memory.
    pub fn get_dataset(&self) -> Option<&Arc<Dataset>> {
        match &self.get_workload()?.data {
            TaskData::Examples(dataset) => Some(dataset),
            TaskData::Tokens { .. } => None,
        }
    }

    /// Returns a digest of the description and of the data's content.
    pub fn get_fingerprint(&self) -> &[u8; 32] {
        &self.fingerprint
    }

    /// Returns the lowest loss that the scored examples can resolve.
    ///
    /// A cross-entropy near 0 over few examples varies by orders of magnitude with the confidence
    /// of single predictions. In a mean of logs it would outweigh every other task.
    pub fn get_loss_floor(&self) -> f64 {
        self.loss_floor
    }

    /// Returns the term that `loss` contributes to fitness: its log, limited by the loss floor.
    pub fn compute_log_loss(&self, loss: f64) -> f64 {
        libm::log(loss.max(self.loss_floor))
    }

    /// Returns [`Task::compute_log_loss`] times the task's weight.
    pub fn compute_weighted_log_loss(&self, loss: f64) -> f64 {
        f64::from(self.spec.weight) * self.compute_log_loss(loss)
    }

    /// Counts the independent predictions in `split`, or returns `None` for an evaluator's task.
    pub fn count_predictions(&self, split: Split) -> Option<usize> {
        let data = &self.get_workload()?.data;
        Some(data.count_independent_examples(split) * data.count_predictions_per_example())
    }

    /// Whether an outcome has [`Outcome::shard_losses`](super::Outcome::shard_losses).
    pub fn scores_shards(&self) -> bool {
        self.spec.scored_split == Split::Test
            && self
                .count_predictions(Split::Test)
                .is_some_and(|count| count < SMALL_SPLIT_SIZE)
    }

    /// Counts the model's parameters. It is 0 for an evaluator's task.
    pub fn count_parameters(&self) -> usize {
        self.get_layout().map_or(0, Layout::parameter_count)
    }

    /// Returns the model's tensors, or `None` for an evaluator's task.
    pub fn get_layout(&self) -> Option<&Layout> {
        self.workload.as_ref().map(|workload| &workload.size.layout)
    }

    /// Whether `graph` needs a square value that is too large for one of the model's tensors.
    pub fn has_oversized_square(&self, graph: &Graph) -> bool {
        self.get_layout()
            .is_some_and(|layout| find_oversized_square(graph, layout.tensors()).is_some())
    }

    /// Estimates the time of one step, as the operations of a matrix product that takes as long.
    /// `update_cost` is relative to AdamW's.
    pub fn estimate_step_flops(&self, update_cost: f32) -> f64 {
        let model_flops = self
            .workload
            .as_ref()
            .map_or(EVALUATOR_STEP_FLOPS, |workload| workload.size.step_flops);
        model_flops + FLOPS_PER_COST_UNIT * f64::from(update_cost) * self.count_parameters() as f64
    }

    /// Estimates the time of a whole training run, in the unit of [`Task::estimate_step_flops`].
    pub fn estimate_flops(&self, update_cost: f32) -> f64 {
        self.estimate_step_flops(update_cost) * f64::from(self.spec.step_count)
    }

    /// Estimates the peak memory of one training run in this process, without the data set.
    pub fn estimate_memory_bytes(&self, graph: &Graph) -> usize {
        let Some(workload) = &self.workload else {
            return 0;
        };
        if self.spec.backend != Backend::Native || self.has_oversized_square(graph) {
            return 0;
        }
        Optimizer::estimate_memory_bytes(graph, workload.size.layout.clone())
            + size_of::<f32>() * workload.buffer_element_count
    }

    /// Builds the task's network.
    ///
    /// # Panics
    /// If the back end is not native.
    pub fn build_network(&self) -> Network {
        let workload = self.workload.as_ref().expect("the back end is native");
        workload
            .model
            .build(
                &workload.data.get_shape(),
                workload.loss,
                self.spec.batch_size,
            )
            .expect("the task was checked")
    }
}

//! The requests that `optforge._torch.worker` answers, and the files of data that they name.

use crate::error::{Error, Result};
use dsl::Program;
use dsl::export::generate_torch;
use dsl::transform::prune;
use proxy_tasks::data::{ArrayFile, Dataset, Split, Targets};
use proxy_tasks::training::{CURVE_POINT_COUNT, SHARD_COUNT, Task, TaskData};
use serde::Serialize;
use serde_json::json;
use std::collections::{BTreeMap, HashMap};
use std::io::Write;
use std::sync::Mutex;
use tempfile::{NamedTempFile, TempPath};

/// What a worker does with a task.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum RequestKind {
    /// It trains, and returns an outcome.
    Train,
    /// It times a few steps.
    Time,
}

/// The resources of the PyTorch back end.
pub struct WorkerOptions {
    /// The number of training runs at a time.
    pub worker_count: usize,
    /// Without a device, each worker uses CUDA if it can.
    pub device: Option<String>,
    /// The threads of each worker. By default, PyTorch chooses.
    pub thread_count: Option<usize>,
}

type Arrays = BTreeMap<&'static str, ArrayFile>;

/// Writes requests. Each data set is saved once, in a temporary file that workers map.
pub(super) struct RequestWriter {
    options: WorkerOptions,
    saved_datasets: Mutex<HashMap<[u8; 32], (TempPath, Arrays)>>,
}

impl RequestWriter {
    pub fn new(options: WorkerOptions) -> RequestWriter {
        RequestWriter {
            options,
            saved_datasets: Mutex::default(),
        }
    }

    pub fn write_request(
        &self,
        kind: RequestKind,
        task: &Task,
        program: &Program,
        seed: u64,
    ) -> Result<String> {
        let spec = &task.spec;
        let workload = task.get_workload().expect("the task has a built-in model");
        let shape = workload.data.get_shape();
        let schedule =
            (0..spec.step_count).map(|index| spec.schedule.compute_value(index, spec.step_count));
        let has_curve =
            spec.scored_split == Split::Test && spec.step_count as usize >= CURVE_POINT_COUNT;
        let request = json!({
            "kind": kind,
            "version": env!("CARGO_PKG_VERSION"),
            "device": self.options.device,
            "thread_count": self.options.thread_count,
            "task": spec,
            "loss": workload.loss,
            "input_shape": shape.input_shape,
            "output_count": shape.count_outputs(workload.loss),
            "step_flops": workload.size.step_flops,
            "example_activation_count": workload.size.example_activation_count,
            "arrays": self.locate_arrays(&workload.data)?,
            "train_range": workload.data.get_split_range(Split::Train),
            "scored_range": workload.data.get_split_range(spec.scored_split),
            "curve_point_count": has_curve.then_some(CURVE_POINT_COUNT),
            "shard_count": task.scores_shards().then_some(SHARD_COUNT),
            "schedule": Vec::from_iter(schedule),
            "seed": seed,
            "optimizer_source": generate_torch(&prune(program), "Forged"),
        });
        Ok(request.to_string())
    }

    fn locate_arrays(&self, data: &TaskData) -> Result<Arrays> {
        let dataset = match data {
            TaskData::Tokens { stream, .. } => {
                return Ok([("tokens", stream.tokens.clone())].into());
            }
            TaskData::Examples(dataset) => dataset,
        };
        let mut saved = self
            .saved_datasets
            .lock()
            .expect("the lock is not poisoned");
        if let Some((_, arrays)) = saved.get(&dataset.fingerprint) {
            return Ok(arrays.clone());
        }
        let (path, arrays) = save_dataset(dataset).map_err(|error| {
            Error::Failure(format!(
                "cannot copy the data to a temporary file: {error}; set TMPDIR to a directory with more space"
            ))
        })?;
        saved.insert(dataset.fingerprint, (path, arrays.clone()));
        Ok(arrays)
    }
}

fn save_dataset(dataset: &Dataset) -> std::io::Result<(TempPath, Arrays)> {
    let inputs: &[u8] = bytemuck::cast_slice(dataset.get_inputs());
    let (targets, target_dtype): (&[u8], _) = match &dataset.targets {
        Targets::Classes { labels, .. } | Targets::NextToken { labels, .. } => {
            (bytemuck::cast_slice(labels), "uint32")
        }
        Targets::Numbers(numbers) => (
            bytemuck::cast_slice(numbers.as_slice().expect("rows are contiguous")),
            "float32",
        ),
    };
    let mut file = NamedTempFile::new()?;
    file.write_all(inputs)?;
    file.write_all(targets)?;
    let path = file.into_temp_path();
    let example_count = dataset.get_inputs().len() / dataset.count_features();
    let locate_array = |bytes: &[u8], offset: usize, dtype: &str| ArrayFile {
        path: path.to_path_buf(),
        offset: offset as u64,
        dtype: dtype.into(),
        shape: vec![
            example_count,
            bytes.len() / size_of::<f32>() / example_count,
        ],
    };
    let arrays = [
        ("inputs", locate_array(inputs, 0, "float32")),
        ("targets", locate_array(targets, inputs.len(), target_dtype)),
    ];
    Ok((path, arrays.into()))
}

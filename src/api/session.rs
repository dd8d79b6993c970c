//! The state of one command that trains: its data sets, its progress and its runner.

use super::context::{Cluster, ExecutionContext};
use super::options::check_option;
use super::program_input::ProgramInput;
use super::task_options::{BackendChoice, SuiteInput, TaskOptions};
use crate::config::{create_mlp_suite, derive_proxy_suite};
use crate::error::{Error, Result};
use crate::execution::backends::torch::{ProcessPool, TorchExecutor, WorkerOptions};
use crate::execution::backends::{BackendRouter, ClusterCache, ThreadPool, check_memory};
use crate::execution::{EvaluatorFailure, Executor, MemoryCache, ResultCache, Runner};
use crate::pipeline::Run;
use crate::program_text::get_builtin;
use crate::progress::Progress;
use crate::report::format::format_loss;
use crate::stages::search::Proposer;
use crate::stages::validate::MIN_TEST_SIZE;
use crate::storage::{BaselineCache, find_cache_directory};
use dsl::Graph;
use proxy_tasks::data::{DataSource, DatasetCache, Split};
use proxy_tasks::error::{InputError, format_option, format_option_value};
use proxy_tasks::require;
use proxy_tasks::spec::{Backend, Suite, Tier};
use proxy_tasks::training::{SMALL_SPLIT_SIZE, Task, prepare_suite};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use tempfile::TempDir;

const DEFAULT_HIDDEN_WIDTHS: [usize; 2] = [64, 64];
const DEFAULT_BATCH_SIZE: usize = 64;
const DEFAULT_STEP_COUNT: u32 = 500;

pub(super) struct Session<'a> {
    context: &'a ExecutionContext,
    pub progress: Arc<Progress>,
    pub datasets: DatasetCache,
    /// The data files that a run must copy.
    pub temporary_files: Vec<PathBuf>,
    /// Holds the contents of a pipe.
    spool_directory: Option<TempDir>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        self.progress.finish_stage();
    }
}

impl<'a> Session<'a> {
    pub fn new(context: &'a ExecutionContext) -> Result<Self> {
        check_option("threads", context.thread_count, 1..=4096)?;
        check_option("jobs", context.job_count, 1..=4096)?;
        kernels::check_requested_instruction_set().map_err(Error::invalid_input)?;
        let progress = Arc::new(Progress::new(context.progress_sink.clone()));
        Ok(Session {
            context,
            datasets: create_dataset_cache(context.clone(), progress.clone()),
            progress,
            temporary_files: Vec::new(),
            spool_directory: None,
        })
    }

    pub fn count_cores(&self) -> usize {
        let cluster_core_count = self
            .context
            .cluster
            .as_ref()
            .map(|cluster| cluster.core_count);
        cluster_core_count
            .or(self.context.thread_count)
            .unwrap_or_else(|| std::thread::available_parallelism().map_or(1, usize::from))
    }

    pub fn create_runner(&self) -> Result<Runner> {
        let context = self.context;
        let cache = BaselineCache::default();
        let (native, baseline_cache): (Arc<dyn Executor>, Arc<dyn ResultCache>) =
            match &context.cluster {
                Some(Cluster { queue, .. }) => (
                    queue.clone(),
                    Arc::new(ClusterCache {
                        cache,
                        queue: queue.clone(),
                    }),
                ),
                None => (
                    Arc::new(ThreadPool::new(
                        self.count_cores(),
                        context.is_cancelled.clone(),
                    )?),
                    Arc::new(cache),
                ),
            };
        let router = BackendRouter {
            native,
            torch: self.create_torch_executor(),
            evaluators: context.evaluator_queue.clone(),
        };
        let runner = Runner::new(
            Arc::new(router),
            Some(baseline_cache),
            self.progress.clone(),
        );
        Ok(runner.with_run_cache(Arc::new(MemoryCache::default())))
    }

    fn create_torch_executor(&self) -> TorchExecutor {
        let context = self.context;
        let device = context.device.clone();
        if let Some(cluster) = &context.cluster {
            let options = WorkerOptions {
                worker_count: cluster.torch_worker_count,
                device,
                thread_count: None,
            };
            return TorchExecutor::new(cluster.torch_queue.clone(), options);
        }
        // Several processes on one GPU may not fit in its memory.
        let default_count = if device.as_deref() == Some("cpu") {
            self.count_cores()
        } else {
            1
        };
        let worker_count = context.job_count.unwrap_or(default_count);
        let thread_count = Some((self.count_cores() / worker_count).max(1));
        let pool = ProcessPool::new(
            context.interpreter.clone(),
            worker_count,
            context.is_cancelled.clone(),
        );
        TorchExecutor::new(
            Arc::new(pool),
            WorkerOptions {
                worker_count,
                device,
                thread_count,
            },
        )
    }

    /// Returns the back end that `choice` selects. A device selects PyTorch.
    pub fn select_backend(&self, choice: Option<BackendChoice>) -> Result<Option<Backend>> {
        let has_device = self.context.device.is_some();
        require!(
            !has_device || choice != Some(BackendChoice::Native),
            "the native back end has no {}; omit it, or use {}",
            format_option("device"),
            format_option_value("backend", "torch")
        );
        Ok(choice
            .map(Backend::from)
            .or(has_device.then_some(Backend::Torch)))
    }

    /// Makes the back end that `choice` selects train `suite`.
    pub fn apply_backend(&self, suite: &mut Suite, choice: Option<BackendChoice>) -> Result<()> {
        if let Some(backend) = self.select_backend(choice)? {
            require!(
                suite.get_backend() != Backend::Evaluator,
                "an evaluator chooses its own framework and device; omit {} and {}",
                format_option("backend"),
                format_option("device")
            );
            suite.set_backend(backend);
        }
        Ok(())
    }

    pub fn get_proposer(&self) -> Option<&dyn Proposer> {
        self.context.proposer.as_deref()
    }

    pub fn list_failures(&self) -> Vec<EvaluatorFailure> {
        self.context.evaluator_queue.list_failures()
    }

    /// Returns the suite that `options` select, if they select one. Their back end is not applied.
    pub fn load_suite(&mut self, options: &TaskOptions) -> Result<Option<Suite>> {
        let suite = options.suite.as_ref().map(SuiteInput::load).transpose()?;
        if let Some(mut suite) = suite.clone().filter(Suite::needs_data) {
            let Some(data) = &options.data else {
                return Err(Error::invalid_input(format!(
                    "the suite {} has no data of its own; give yours with {}",
                    suite.name,
                    format_option("data")
                )));
            };
            options.complete_suite(&mut suite, &self.locate_data(data, options)?)?;
            return Ok(Some(suite));
        }
        options.check()?;
        match &options.data {
            Some(data) => self.derive_suite(data, options).map(Some),
            None => Ok(suite),
        }
    }

    fn locate_data(&mut self, data: &str, options: &TaskOptions) -> Result<DataSource> {
        let mut source = DataSource {
            data: data.into(),
            target: options.target.clone(),
            kind: options.kind,
            dropped_columns: options.dropped_columns.clone(),
            group_column: options.group_column.clone(),
            ..DataSource::default()
        };
        let is_pipe = !source.is_builtin() && is_pipe(Path::new(data));
        if is_pipe {
            source.data = self.spool_pipe(Path::new(data))?.display().to_string();
        }
        source.resolve_paths(Path::new("."));
        if is_pipe || options.is_data_temporary {
            self.temporary_files.push(source.data.clone().into());
        }
        Ok(source)
    }

    fn derive_suite(&mut self, data: &str, options: &TaskOptions) -> Result<Suite> {
        let source = self.locate_data(data, options)?;
        let name = if options.is_data_temporary {
            "your data"
        } else {
            data
        };
        let dataset = self.datasets.load(&source).map_err(|error| {
            if self.temporary_files.is_empty() {
                return error;
            }
            InputError(error.0.replace(&source.data, name))
        })?;
        let mut suite = if options.derives_tasks() {
            derive_proxy_suite(&source, &dataset)
        } else {
            create_mlp_suite(
                &source,
                options
                    .hidden_widths
                    .as_deref()
                    .unwrap_or(&DEFAULT_HIDDEN_WIDTHS),
                options.batch_size.unwrap_or(DEFAULT_BATCH_SIZE),
                options.step_count.unwrap_or(DEFAULT_STEP_COUNT),
            )
        };
        suite.name = name.into();
        suite.description = [&[dataset.to_string()][..], &dataset.notes]
            .concat()
            .join("; ");
        Ok(suite)
    }

    /// A pipe can be read only once, but the readers make several passes and a run needs a copy.
    fn spool_pipe(&mut self, path: &Path) -> Result<PathBuf> {
        let copy_pipe = || {
            let directory = tempfile::tempdir()?;
            let copy_path = directory.path().join(path.file_name().unwrap_or_default());
            std::io::copy(&mut File::open(path)?, &mut File::create(&copy_path)?)?;
            std::io::Result::Ok((directory, copy_path))
        };
        let (directory, copy_path) = copy_pipe().map_err(|error| {
            Error::Failure(format!(
                "cannot copy {} to a temporary file: {error}; give the data as a file",
                path.display()
            ))
        })?;
        self.spool_directory = Some(directory);
        Ok(copy_path)
    }

    /// Returns the suite that `options` select, or else that of the run that `program` comes from,
    /// or else the default suite.
    pub fn load_suite_for(
        &mut self,
        options: &TaskOptions,
        program: &ProgramInput,
    ) -> Result<Suite> {
        let mut suite = match self.load_suite(options)? {
            Some(suite) => suite,
            None => self.find_default_suite(program)?,
        };
        self.apply_backend(&mut suite, options.backend)?;
        Ok(suite)
    }

    fn find_default_suite(&self, program: &ProgramInput) -> Result<Suite> {
        if let Some(run) = program.open_run()? {
            let suite = run.plan.get_first_suite();
            if run.plan.get_pipeline_config().is_some() {
                return self.locate_suite(&run, suite);
            }
            // Of a validation on a user's data, only the test split is held out.
            if suite.has_user_data() {
                return Ok(Suite {
                    tier: Tier::Proxy,
                    ..self.locate_suite(&run, suite)?
                });
            }
        }
        Ok(Suite::get_builtin("default"))
    }

    /// Returns a suite of `run` with the current paths of its data. If the original is nowhere, a
    /// file that has changed in place is used, because no stored score is compared with new ones.
    pub fn locate_suite(&self, run: &Run, suite: &Suite) -> Result<Suite> {
        let mut sources = suite.tasks.iter().filter_map(|task| task.get_file_source());
        match run.locate_suite(suite, &self.datasets) {
            Err(Error::InvalidInput(_))
                if sources.all(|source| Path::new(&source.data).exists()) =>
            {
                Ok(Suite {
                    description: "the data as it is now, which differs from what the run used"
                        .into(),
                    ..suite.clone()
                })
            }
            result => result,
        }
    }

    /// Loads the data of `suite`, and refuses a task that does not fit in this machine's memory.
    pub fn prepare_tasks(&self, suite: &Suite) -> Result<Vec<Arc<Task>>> {
        let tasks = prepare_suite(suite, &self.datasets)?;
        if self.context.cluster.is_none() {
            check_memory(&tasks, &Graph::new(&get_builtin("sgd")))?;
        }
        Ok(tasks)
    }

    /// Refuses `program` if its square values are too large for one of `tasks`, or for this machine.
    pub fn check_program(&self, program: &ProgramInput, tasks: &[Arc<Task>]) -> Result<()> {
        for task in tasks {
            if let Some(layout) = task.get_layout() {
                program.check_square_sizes(layout, &format!("task `{}`", task.spec.name))?;
            }
        }
        if self.context.cluster.is_none() {
            check_memory(tasks, &Graph::new(&program.program))?;
        }
        Ok(())
    }

    /// Says which tasks will be trained on, and what their data cannot support.
    pub fn announce_tasks(&self, suite: &Suite) -> Result<()> {
        let mut message = format!("Tasks from {}", suite.name);
        if !suite.description.is_empty() {
            message = format!("{message}: {}", suite.description);
        }
        self.progress.show_message(&message);
        let tasks = prepare_suite(suite, &self.datasets)?;
        let smallest_task = tasks
            .iter()
            .filter(|task| task.spec.get_file_source().is_some())
            .min_by_key(|task| task.count_predictions(Split::Validation));
        if let Some(message) = smallest_task.and_then(|task| describe_data_limits(task)) {
            self.progress.show_message(&message);
        }
        Ok(())
    }
}

fn create_dataset_cache(context: ExecutionContext, progress: Arc<Progress>) -> DatasetCache {
    DatasetCache::with_tokenizer(Box::new(move |path, tokenizer, vocabulary_size| {
        let directory = find_cache_directory().ok_or_else(|| {
            InputError("there is no cache directory for the tokens; set OPTFORGE_CACHE".into())
        })?;
        progress.show_message("Preparing the tokens");
        let should_stop = || context.is_cancelled.load(Ordering::Relaxed);
        (context.interpreter)
            .prepare_tokens(
                path,
                tokenizer,
                vocabulary_size,
                &directory.join("tokens"),
                &should_stop,
            )
            .map_err(|error| InputError(error.to_string()))
    }))
}

fn describe_data_limits(task: &Task) -> Option<String> {
    let validation_size = task.count_predictions(Split::Validation)?;
    let test_size = task.count_predictions(Split::Test)?;
    if validation_size >= SMALL_SPLIT_SIZE {
        return None;
    }
    let mut message = format!(
        "The data is small: {validation_size} independent examples for validation, and {test_size} for \
         testing. Tuning and search can overfit them, and intervals are wide. A loss below {} cannot be \
         resolved, and counts as that value.",
        format_loss(task.get_loss_floor())
    );
    if test_size < MIN_TEST_SIZE {
        message += &format!(
            " A verdict needs {MIN_TEST_SIZE} test examples, so any verdict will be `unclear`."
        );
    }
    Some(message)
}

#[cfg(unix)]
fn is_pipe(path: &Path) -> bool {
    use std::os::unix::fs::FileTypeExt;
    path.metadata()
        .is_ok_and(|metadata| metadata.file_type().is_fifo())
}

#[cfg(not(unix))]
fn is_pipe(_: &Path) -> bool {
    false
}

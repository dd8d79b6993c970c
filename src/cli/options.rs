//! Groups of options that several commands share.

use crate::api::{BackendChoice, SuiteInput, TaskOptions, parse_duration};
use crate::stages::search::Preset;
use clap::{Args, ValueEnum};
use proxy_tasks::data::TargetKind;
use std::path::PathBuf;
use std::time::Duration;

#[derive(Args)]
pub(super) struct ExecutionOptions {
    /// The number of training threads; it affects only how far --time gets [default: one for each core]
    #[arg(long = "threads", value_name = "N")]
    pub thread_count: Option<usize>,
    /// The device of the PyTorch back end, such as cpu or cuda:1 [default: cuda if there is one]
    #[arg(long, value_name = "DEVICE")]
    pub device: Option<String>,
    /// The number of PyTorch training runs at a time [default: 1, or with --device cpu one for each thread]
    #[arg(long = "jobs", value_name = "N")]
    pub job_count: Option<usize>,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum BackendArgument {
    Native,
    #[value(alias = "pytorch")]
    Torch,
}

impl From<BackendArgument> for BackendChoice {
    fn from(argument: BackendArgument) -> BackendChoice {
        match argument {
            BackendArgument::Native => BackendChoice::Native,
            BackendArgument::Torch => BackendChoice::Torch,
        }
    }
}

#[derive(Args)]
pub(super) struct BackendOptions {
    /// What trains the stages after a search; torch uses the exported optimizer [default: the suite's]
    #[arg(long, value_name = "BACKEND")]
    pub backend: Option<BackendArgument>,
    /// For the gpt suites: a model's name, or a tokenizer's directory [default: trained on the text]
    #[arg(long, value_name = "NAME|DIRECTORY")]
    pub tokenizer: Option<String>,
}

#[derive(Args)]
pub(super) struct BudgetOptions {
    /// Stop when the run has this many programs in total
    #[arg(long = "programs", value_name = "N")]
    pub program_count: Option<u64>,
    /// Stop after about this long, such as 90s, 10m or 8h
    #[arg(long, value_name = "T", value_parser = parse_duration)]
    pub time: Option<Duration>,
}

#[derive(Args)]
pub(super) struct ProgramOptions {
    #[arg(value_name = "PROGRAM")]
    pub reference: String,
    /// Determines the seeds that it trains on
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
    #[command(flatten)]
    pub execution: ExecutionOptions,
    #[command(flatten)]
    pub tasks: TaskArguments,
}

#[derive(Clone, Copy, ValueEnum)]
enum KindArgument {
    Classification,
    Regression,
}

#[derive(Args)]
#[command(next_help_heading = "Tasks")]
pub(super) struct TaskArguments {
    /// A built-in suite, or a RON file
    #[arg(long, value_name = "NAME|FILE")]
    suite: Option<String>,
    /// Your own data: CSV, TSV, Parquet, NPZ, NPY, IDX, a directory of images, a .txt file, or tokens
    #[arg(long, value_name = "FILE")]
    data: Option<String>,
    /// The column, NPZ array, or NPY or IDX file that holds the targets
    #[arg(long, value_name = "NAME")]
    target: Option<String>,
    /// What the targets are [default: inferred]
    #[arg(long = "task", value_name = "TASK")]
    kind: Option<KindArgument>,
    /// A column that is not a feature; may be repeated
    #[arg(long = "drop", value_name = "COLUMN")]
    dropped_columns: Vec<String>,
    /// Keep rows with equal values in this column in one split
    #[arg(long = "group", value_name = "COLUMN")]
    group_column: Option<String>,
    /// Train one ReLU MLP with these hidden widths, instead of derived tasks [default: 64,64]
    #[arg(long = "hidden", value_name = "WIDTHS", value_delimiter = ',')]
    hidden_widths: Option<Vec<usize>>,
    /// That MLP's batch size [default: 64], or that of each rung of a ladder
    #[arg(long = "batch", value_name = "N")]
    batch_size: Option<usize>,
    /// That MLP's number of steps [default: 500], or that of each rung of a ladder
    #[arg(long = "steps", value_name = "N")]
    step_count: Option<u32>,
    #[command(flatten)]
    backend: BackendOptions,
}

impl From<TaskArguments> for TaskOptions {
    fn from(arguments: TaskArguments) -> TaskOptions {
        TaskOptions {
            suite: arguments.suite.map(SuiteInput::Name),
            data: arguments.data,
            is_data_temporary: false,
            target: arguments.target,
            kind: arguments.kind.map(|kind| match kind {
                KindArgument::Classification => TargetKind::Classification,
                KindArgument::Regression => TargetKind::Regression,
            }),
            dropped_columns: arguments.dropped_columns,
            group_column: arguments.group_column,
            hidden_widths: arguments.hidden_widths,
            batch_size: arguments.batch_size,
            step_count: arguments.step_count,
            tokenizer: arguments.backend.tokenizer,
            backend: arguments.backend.backend.map(Into::into),
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum PresetArgument {
    /// The extended functions, a tuned start, targeted mutations, racing and rounds
    Default,
    /// The published method: its functions, its start, and every new program trained in full
    Paper,
    /// The paper's baseline of random programs
    Random,
    /// The paper's baseline that evolves only constants
    Constants,
}

impl From<PresetArgument> for Preset {
    fn from(argument: PresetArgument) -> Preset {
        match argument {
            PresetArgument::Default => Preset::Default,
            PresetArgument::Paper => Preset::Paper,
            PresetArgument::Random => Preset::Random,
            PresetArgument::Constants => Preset::Constants,
        }
    }
}

#[derive(Args)]
pub(super) struct SearchOptions {
    /// The run's directory [default: the first unused runs/search-N or runs/discover-N]
    #[arg(long = "out", value_name = "RUN")]
    pub output_directory: Option<PathBuf>,
    #[command(flatten)]
    pub budget: BudgetOptions,
    /// A set of settings, applied after --config
    #[arg(long)]
    pub preset: Option<PresetArgument>,
    /// The program to start from; may be repeated [default: muon, or the best built-in that fits the space]
    #[arg(long = "start", value_name = "PROGRAM")]
    pub starts: Vec<String>,
    /// Settings in RON, like a run's settings.ron; other options override them
    #[arg(long = "config", value_name = "FILE")]
    pub config_path: Option<PathBuf>,
    /// The same seed and settings give the same run [default: 0]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub execution: ExecutionOptions,
    /// What mutation may insert: a list of paper, extended, functions and evaluation_weights [default: extended]
    #[arg(
        long,
        value_name = "NAMES",
        value_delimiter = ',',
        help_heading = "Space"
    )]
    pub functions: Option<Vec<String>>,
    /// The functions that it may not insert
    #[arg(
        long = "without",
        value_name = "NAMES",
        value_delimiter = ',',
        help_heading = "Space"
    )]
    pub excluded_functions: Option<Vec<String>>,
    /// The maximum number of state tensors, up to 12 [default: 12]
    #[arg(long = "max-state", value_name = "N", help_heading = "Space")]
    pub max_state_count: Option<usize>,
    /// The maximum bytes of state for each parameter of a 124M GPT; AdamW has 8
    #[arg(long = "max-memory", value_name = "X", help_heading = "Space")]
    pub max_state_bytes: Option<f64>,
    /// The maximum cost of an update, relative to AdamW's [default: 150]
    #[arg(long, value_name = "X", help_heading = "Space")]
    pub max_cost: Option<f32>,
    #[command(flatten)]
    pub tasks: TaskArguments,
}

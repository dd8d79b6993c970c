//! The grammar of the command line, and its help text.

use super::options::{
    BackendOptions, BudgetOptions, ExecutionOptions, ProgramOptions, SearchOptions, TaskArguments,
};
use crate::api::parse_precision;
use clap::{Args, CommandFactory, Parser, Subcommand, ValueEnum};
use clap_complete::Shell;
use std::path::PathBuf;

const PROGRAM_HELP: &str =
    "PROGRAM is a built-in name, a file, - for standard input, RUN (that run's best) or RUN:HASH.";

fn format_program_help(example: &str) -> String {
    format!("{PROGRAM_HELP}\n\nExample: {example}")
}

/// Returns the definition of all commands and their options.
pub fn build_command() -> clap::Command {
    Arguments::command()
}

/// Discovers neural-network optimizers by evolving small programs
#[derive(Parser)]
#[command(name = "optforge", version, after_help = PROGRAM_HELP)]
pub(super) struct Arguments {
    #[command(subcommand)]
    pub command: Command,
    /// Print one JSON document on standard output
    #[arg(long, global = true)]
    pub json: bool,
}

#[derive(Subcommand)]
pub(super) enum Command {
    /// Run the whole pipeline: search, funnel, simplify and validate
    #[command(after_help = "Example: optforge discover --time 8h --out runs/overnight")]
    Discover {
        /// Run the stages after the search on these tasks, such as your real model
        #[arg(long = "larger", value_name = "NAME|FILE")]
        larger_suite: Option<String>,
        #[command(flatten)]
        search: SearchOptions,
    },
    /// Evolve optimizers, and score the best against tuned AdamW on fresh seeds
    #[command(after_help = "Example: optforge search --time 10m --max-state 1 --out runs/lean")]
    Search(SearchOptions),
    /// Continue a run that was stopped, or extend the search of one that has finished
    #[command(after_help = "Example: optforge resume runs/search-1 --time 30m")]
    Resume(ResumeArguments),
    /// Pool searches on the same tasks, and select the best of their programs
    #[command(after_help = "Example: optforge merge runs/seed-* --out runs/all")]
    Merge(MergeArguments),
    /// Show a run's best programs, and fitness against length and cost
    #[command(after_help = "Example: optforge top runs/search-1 --count 20")]
    Top {
        #[arg(value_name = "RUN")]
        run_path: PathBuf,
        /// The number of best programs to show [default: 10]
        #[arg(long = "count", short = 'n', value_name = "N")]
        program_count: Option<usize>,
        /// Keep the list up to date until the run stops
        #[arg(long = "watch")]
        is_watching: bool,
    },
    /// Promote a run's best programs through larger tasks, and retune them at each stage
    #[command(after_help = "Example: optforge funnel runs/search-1 --threshold muon")]
    Funnel(FunnelArguments),
    /// Find the shortest program with the same fitness, and print it
    #[command(after_help = format_program_help("optforge simplify runs/search-1 > short.opt"))]
    Simplify {
        /// The number of shared seeds that each change is measured on [default: 8]
        #[arg(long = "seeds", value_name = "N")]
        seed_count: Option<usize>,
        #[command(flatten)]
        options: ProgramOptions,
    },
    /// Bypass each live line in turn, retune, and show the fitness that is lost
    #[command(after_help = format_program_help("optforge ablate lion"))]
    Ablate {
        /// Undo each change from this program in turn, instead of each line
        #[arg(long, value_name = "PROGRAM")]
        start: Option<String>,
        /// The number of fresh seeds that each variant is scored on [default: 8]
        #[arg(long = "seeds", value_name = "N")]
        seed_count: Option<usize>,
        #[command(flatten)]
        options: ProgramOptions,
    },
    /// Compare programs with each other and with tuned baselines such as AdamW and Muon, on held-out tasks
    ///
    /// The default tasks use the data of the programs' runs if that is your own, and are otherwise
    /// the suite `quick`. The suite `full` takes hours on two cores.
    #[command(after_help = format_program_help("optforge validate mine.opt --against lamb --out runs/check"))]
    Validate(ValidateArguments),
    /// Put runs or programs side by side: size, cost, fitness, verdicts and equations
    #[command(after_help = format_program_help("optforge compare runs/discover-1 muon mine.opt"))]
    Compare(CompareArguments),
    /// Write RUN/report.html, with its figures, tables and data
    #[command(after_help = "Example: optforge report runs/discover-1")]
    Report {
        #[arg(value_name = "RUN")]
        run_path: PathBuf,
    },
    /// Show a program's types, dead lines, equations, cost, domain hazards, relatives and lineage
    #[command(after_help = format_program_help("optforge inspect lion signum"))]
    Inspect {
        #[arg(value_name = "PROGRAM")]
        reference: String,
        /// Another program, to show how the first differs from it
        #[arg(value_name = "OTHER")]
        other_reference: Option<String>,
    },
    /// Train with a program exactly as it is written
    #[command(after_help = format_program_help("optforge eval muon --seeds 16"))]
    Eval {
        /// The number of consecutive seeds to train on, from --seed [default: 4]
        #[arg(long = "seeds", value_name = "N")]
        seed_count: Option<usize>,
        #[command(flatten)]
        options: ProgramOptions,
    },
    /// Tune a program's constants, and print the tuned program
    #[command(after_help = format_program_help("optforge tune lion > tuned_lion.opt"))]
    Tune {
        /// The number of trials [default: 48]
        #[arg(long = "trials", value_name = "N")]
        trial_count: Option<usize>,
        /// The number of seeds of each trial [default: 2]
        #[arg(long = "seeds", value_name = "N")]
        seed_count: Option<usize>,
        #[command(flatten)]
        options: ProgramOptions,
    },
    /// Print a program as PyTorch, Optax or LaTeX source
    #[command(after_help = format_program_help("optforge export runs/discover-1 --to torch > forged.py"))]
    Export {
        #[arg(value_name = "PROGRAM")]
        reference: String,
        #[arg(long = "to", value_name = "TARGET")]
        target: TargetArgument,
        /// The name of the class, or of Optax's function [default: Forged, or forged]
        #[arg(long, value_name = "CLASS")]
        name: Option<String>,
        /// Export the program as the run's validation tuned it for a task [default: the last task]
        #[arg(long, value_name = "TASK")]
        tuned: Option<Option<String>>,
        /// With --tuned, another candidate or a baseline of that validation
        #[arg(long = "program", value_name = "NAME", requires = "tuned")]
        tuned_program_name: Option<String>,
    },
    /// Run a program on given gradients, and print its updates as JSON
    #[command(after_help = format_program_help("optforge replay adamw gradients.json"))]
    Replay {
        #[arg(value_name = "PROGRAM")]
        reference: String,
        /// A JSON file with `shapes`, `weights` and `steps`
        #[arg(value_name = "INPUT")]
        input_path: PathBuf,
    },
    /// List the built-in programs, suites, data sets and functions
    #[command(after_help = "Example: optforge list --json")]
    List,
    /// Print a script that completes optforge's commands and options in a shell
    #[command(after_help = "Example: optforge completions bash > optforge.bash")]
    Completions { shell: Shell },
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum TargetArgument {
    /// A torch.optim.Optimizer
    #[value(alias = "pytorch")]
    Torch,
    /// An optax.GradientTransformation
    #[value(alias = "jax")]
    Optax,
    /// The update equations
    Latex,
}

#[derive(Args)]
pub(super) struct ResumeArguments {
    #[arg(value_name = "RUN")]
    pub run_path: PathBuf,
    #[command(flatten)]
    pub budget: BudgetOptions,
    /// The new location of a data file that has moved, or its directory; may be repeated
    #[arg(long = "data", value_name = "FILE")]
    pub data_paths: Vec<PathBuf>,
    /// Must be the run's own seed
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub execution: ExecutionOptions,
}

#[derive(Args)]
pub(super) struct MergeArguments {
    #[arg(required = true, value_name = "RUN")]
    pub run_paths: Vec<PathBuf>,
    /// The merged run's directory [default: the first unused runs/merge-N]
    #[arg(long = "out", value_name = "RUN")]
    pub output_directory: Option<PathBuf>,
    /// Determines the seeds of selection and scoring [default: the first run's]
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub execution: ExecutionOptions,
}

#[derive(Args)]
pub(super) struct FunnelArguments {
    #[arg(value_name = "RUN")]
    pub run_path: PathBuf,
    /// The suite of a stage; repeat it for more stages [default: 10 and 100 times the proxies' cost]
    #[arg(long = "suite", value_name = "NAME|FILE")]
    pub suites: Vec<String>,
    /// The data of a suite that has none of its own, such as gpt-tiny
    #[arg(long, value_name = "FILE")]
    pub data: Option<String>,
    #[command(flatten)]
    pub backend: BackendOptions,
    /// Stop after this many stages
    #[arg(long = "stages", value_name = "N")]
    pub max_stage_count: Option<usize>,
    /// The number of programs that enter the first stage; each later stage admits a fifth as many [default: 15]
    #[arg(long = "entrants", value_name = "N")]
    pub candidate_count: Option<usize>,
    /// The program to beat, once it is tuned [default: the search's start]
    #[arg(long, value_name = "PROGRAM")]
    pub threshold: Option<String>,
    /// The number of tuning trials for each program [default: 18]
    #[arg(long = "trials", value_name = "N")]
    pub trial_count: Option<usize>,
    /// Must be the run's own seed
    #[arg(long, value_name = "N")]
    pub seed: Option<u64>,
    #[command(flatten)]
    pub execution: ExecutionOptions,
}

#[derive(Args)]
pub(super) struct CompareArguments {
    #[arg(required = true, num_args = 2.., value_name = "PROGRAM")]
    pub references: Vec<String>,
    /// The number of fresh seeds that each program is scored on [default: 8]
    #[arg(long = "seeds", value_name = "N")]
    pub seed_count: Option<usize>,
    /// Determines the seeds of tuning and of scoring
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
    #[command(flatten)]
    pub execution: ExecutionOptions,
    #[command(flatten)]
    pub tasks: TaskArguments,
}

#[derive(Args)]
pub(super) struct ValidateArguments {
    #[arg(required = true, value_name = "PROGRAM")]
    pub references: Vec<String>,
    /// Make it a run in this directory, which can resume and has a report
    #[arg(long = "out", value_name = "RUN")]
    pub output_directory: Option<PathBuf>,
    /// The baselines to use; adamw always is [default: adamw,lion,muon,momentum,soap,kl_shampoo,start]
    #[arg(long, value_name = "NAMES", value_delimiter = ',')]
    pub baselines: Option<Vec<String>>,
    /// A further baseline; may be repeated
    #[arg(long = "against", value_name = "PROGRAM")]
    pub extra_baselines: Vec<String>,
    /// The number of trials of one tuning at each horizon, for each program on each task [default: 10]
    #[arg(long = "trials", value_name = "N")]
    pub trial_count: Option<usize>,
    /// The number of shared seeds that every program gets; close comparisons get more [default: 6]
    #[arg(long = "seeds", value_name = "N")]
    pub seed_count: Option<usize>,
    /// Continue until the intervals are within this much of the loss, such as 1%
    #[arg(long, value_name = "FRACTION", value_parser = parse_precision)]
    pub precision: Option<f64>,
    /// Settings in RON with the key `validation`; other options override them
    #[arg(long = "config", value_name = "FILE")]
    pub config_path: Option<PathBuf>,
    /// Determines the seeds of tuning and of reporting
    #[arg(long, value_name = "N", default_value_t)]
    pub seed: u64,
    #[command(flatten)]
    pub execution: ExecutionOptions,
    #[command(flatten)]
    pub tasks: TaskArguments,
}

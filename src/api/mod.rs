//! One function, one request type and one report type for each command. All policy is here: the
//! defaults, the checks of options, and the files that a run writes.
//!
//! A request deserializes from an object with the names of the command's options as keys.

mod ablate;
mod compare;
mod context;
mod eval;
mod export;
mod funnel;
mod inspect;
mod list;
mod live_report;
mod merge;
mod options;
mod program_input;
mod replay;
mod resume;
mod run_execution;
mod run_files;
mod run_reports;
mod search;
mod session;
mod simplify;
mod task_options;
mod top;
mod tune;
mod validate;

pub use ablate::{AblateReport, AblateRequest, ablate};
pub use compare::{CompareReport, CompareRequest, compare};
pub use context::{Cluster, ExecutionContext};
pub use eval::{EvalRecord, EvalReport, EvalRequest, evaluate};
pub use export::{ExportReport, ExportRequest, ExportTarget, TunedSelection, export};
pub use funnel::{FunnelRequest, funnel};
pub use inspect::{InspectReport, InspectRequest, inspect};
pub use list::{BuiltinProgram, FunctionDescription, ListReport, list_builtins};
pub use merge::{MergeRequest, merge};
pub use options::{parse_duration, parse_precision};
pub use program_input::ProgramInput;
pub use replay::{ReplayInput, ReplayNumber, ReplayReport, ReplayRequest, ReplayStep, replay};
pub use resume::{ResumeReport, ResumeRequest, resume};
pub use run_files::{WriteReportRequest, WrittenReport, read_results, write_report};
pub use run_reports::{DiscoverReport, FunnelReport, RunFiles, SearchReport, ValidateReport};
pub use search::{DiscoverRequest, SearchRequest, discover, search};
pub use simplify::{SimplifyReport, SimplifyRequest, simplify};
pub use task_options::{BackendChoice, EvaluatorSpec, SuiteInput, TaskOptions};
pub use top::{RankedProgram, TopReport, TopRequest, list_top_programs};
pub use tune::{TuneReport, TuneRequest, tune};
pub use validate::{ValidateRequest, validate};

//! Selects the library's function and request type for each command.

use crate::decoding::decode_arguments;
use crate::errors::convert_error;
use optforge::config::ConfigOverrides;
use optforge::{DiscoverRequest, SearchRequest};
use optforge::{Error, ExecutionContext, Result, ResumeReport};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::Serialize;
use std::fmt::Display;

/// A command's report in both of its forms.
#[pyclass(frozen, get_all)]
#[derive(Clone)]
pub struct Report {
    /// The command that the report's type belongs to. For `resume`, the one that was continued.
    command: &'static str,
    /// What the command line prints with `--json`.
    json: String,
    /// What it prints otherwise.
    text: String,
}

/// A command whose request has been decoded.
pub type PreparedCommand = Box<dyn FnOnce(&ExecutionContext) -> Result<Report> + Send>;

/// Decodes the JSON object `request` for the command `name`. `settings` applies to a search.
pub fn prepare_command(
    name: &str,
    request: &str,
    settings: serde_json::Map<String, serde_json::Value>,
) -> PyResult<PreparedCommand> {
    let overrides = ConfigOverrides::from_json(settings.into()).map_err(convert_error)?;
    Ok(match name {
        "search" => {
            let mut request: SearchRequest = decode_arguments(request)?;
            request.overrides = overrides;
            bind_request("search", request, optforge::search)
        }
        "discover" => {
            let mut request: DiscoverRequest = decode_arguments(request)?;
            request.search.overrides = overrides;
            bind_request("discover", request, optforge::discover)
        }
        "resume" => {
            let request = decode_arguments(request)?;
            Box::new(|context| {
                let report = optforge::resume(request, context)?;
                encode_report(get_resumed_command(&report), &report)
            })
        }
        "merge" => bind_request("merge", decode_arguments(request)?, optforge::merge),
        "funnel" => bind_request("funnel", decode_arguments(request)?, optforge::funnel),
        "eval" => bind_request("eval", decode_arguments(request)?, optforge::evaluate),
        "tune" => bind_request("tune", decode_arguments(request)?, optforge::tune),
        "simplify" => bind_request("simplify", decode_arguments(request)?, optforge::simplify),
        "ablate" => bind_request("ablate", decode_arguments(request)?, optforge::ablate),
        "validate" => bind_request("validate", decode_arguments(request)?, optforge::validate),
        "compare" => bind_request("compare", decode_arguments(request)?, optforge::compare),
        "report" => bind_request("report", decode_arguments(request)?, optforge::write_report),
        "top" => bind_request("top", decode_arguments(request)?, |request, _| {
            optforge::list_top_programs(request)
        }),
        "inspect" => bind_request("inspect", decode_arguments(request)?, |request, _| {
            optforge::inspect(request)
        }),
        "export" => bind_request("export", decode_arguments(request)?, |request, _| {
            optforge::export(request)
        }),
        _ => return Err(PyValueError::new_err(format!("unknown command `{name}`"))),
    })
}

fn bind_request<Request: Send + 'static, Output: Serialize + Display + 'static>(
    command: &'static str,
    request: Request,
    execute: fn(Request, &ExecutionContext) -> Result<Output>,
) -> PreparedCommand {
    Box::new(move |context| encode_report(command, &execute(request, context)?))
}

fn encode_report(command: &'static str, report: &(impl Serialize + Display)) -> Result<Report> {
    let json = serde_json::to_string(report)
        .map_err(|error| Error::Failure(format!("cannot encode the report: {error}")))?;
    Ok(Report {
        command,
        json,
        text: report.to_string(),
    })
}

fn get_resumed_command(report: &ResumeReport) -> &'static str {
    match report {
        ResumeReport::Search(_) => "search",
        ResumeReport::Discover(_) => "discover",
        ResumeReport::Validate(_) => "validate",
        ResumeReport::Funnel(_) => "funnel",
    }
}

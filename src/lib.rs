//! Discovers neural-network optimizers by evolving small programs.
//!
//! Each command of the `optforge` tool is a function that takes a request and returns a report. A
//! report has typed fields, serializes as the command's `--json` output, and displays as its text.
//!
//! ```
//! use optforge::{ExecutionContext, ExportRequest, ExportTarget, ProgramInput, SearchRequest, TaskOptions};
//!
//! # let directory = tempfile::tempdir()?;
//! # let output_directory = directory.path().join("run");
//! let request = SearchRequest {
//!     tasks: TaskOptions::from_suite_name("tiny"),
//!     program_count: Some(200),
//!     output_directory: Some(output_directory),
//!     ..SearchRequest::default()
//! };
//! let report = optforge::search(request, &ExecutionContext::default())?;
//! let scores = &report.result.scores;
//! assert!(scores.best.fitness.is_some());
//! println!("{}\nagainst tuned AdamW: {:?}", scores.best.source, scores.difference);
//!
//! let best = ProgramInput::parse("best", &scores.best.source)?;
//! let export = optforge::export(ExportRequest::new(best, ExportTarget::Torch))?;
//! assert!(export.source.contains("class Forged"));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! [`discover`] runs the whole pipeline: [`search`], [`funnel`], [`simplify`] and [`validate`].
//!
//! The modules are listed below. Each imports only those after it in this order: [`cli`], [`api`],
//! [`report`], [`pipeline`], [`config`], [`stages`], [`storage`], [`evolution`], [`similarity`],
//! [`tuning`], [`execution`], [`statistics`], [`progress`].

#![warn(missing_docs)]

pub mod api;
pub mod cli;
pub mod config;
mod error;
pub mod evolution;
pub mod execution;
pub mod pipeline;
mod program_text;
pub mod progress;
pub mod report;
pub mod similarity;
pub mod stages;
pub mod statistics;
pub mod storage;
pub mod tuning;

#[doc(inline)]
pub use api::*;
pub use error::{Error, Result};
pub use proxy_tasks::error::{CommandLineSpelling, Spelling};
pub use {dsl, proxy_tasks};

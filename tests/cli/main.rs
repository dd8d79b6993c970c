//! End-to-end tests, which run the `optforge` binary as a user does.

mod example_inputs;
mod result_checks;
mod sandbox;

mod bad_input;
#[cfg(unix)]
mod faults;
mod frontier;
mod library;
mod limits;
mod live_runs;
mod manual;
mod matrix_programs;
mod merging;
mod models;
mod own_idea;
mod programs;
mod reports;
mod resources;
mod run_files;
mod runs;
mod search;
mod stages;
mod stored;
mod training;
mod validation;
mod weak_evidence;

//! What is kept on disk: run directories, their SQLite databases, and the cache of baselines.
//!
//! Nothing here knows which stages a run has.

mod baseline_cache;
mod connection;
mod database;
mod errors;
mod formats;
mod lineage;
mod migrations;
mod output_files;
mod programs;
mod queries;
mod run_directory;

pub use baseline_cache::{BaselineCache, find_cache_directory};
pub use database::Database;
pub use lineage::Ancestor;
pub use queries::{BestFitnessPoint, StoredProgram};
pub use run_directory::RunDirectory;

//! Measures the search itself: `cargo bench --bench search -- compare`, `record` or `cluster`.
//! It uses only proxy and funnel tasks. docs/results.md describes the method.

mod cluster;
mod cluster_simulation;
mod compare;
mod evaluation;
mod record;

use clap::{Parser, Subcommand};

#[derive(Parser)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Cargo passes this to every benchmark
    #[arg(long, global = true, hide = true)]
    bench: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Simulates the utilization of a cluster, from recorded job times
    Cluster(cluster::ClusterOptions),
    /// Compares configurations of the search at equal CPU time
    Compare(compare::CompareOptions),
    /// Tunes and scores programs on each task of a suite, for benches/proxies
    Record(record::RecordOptions),
}

fn main() -> optforge::Result<()> {
    match Arguments::parse().command {
        Command::Cluster(options) => cluster::simulate_clusters(&options),
        Command::Compare(options) => compare::compare_configurations(&options),
        Command::Record(options) => record::record_losses(&options),
    }
}

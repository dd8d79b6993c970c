//! From format 1 to format 2. The constants here are facts about format 1, and never change.

use crate::error::Result;
use crate::execution::{BackendId, Job, JobKey};
use crate::storage::errors::create_corruption_error;
use crate::storage::formats::{v1, v2};
use proxy_tasks::spec::Backend;
use rusqlite::{Connection, params};
use serde_json::{Value, json};

const ENGINE_VERSION: u32 = 3;
const READER_VERSION: u32 = 1;
const INSTRUCTION_SETS: [&str; 6] = ["avx512", "avx2", "sse4.2", "sse2", "neon", "scalar"];

/// The functions that `paper` named.
const PAPER_FUNCTIONS: &str = "add subtract multiply divide power maximum minimum abs negative \
    sign square cube sqrt cbrt reciprocal cos sin tan arcsin arccos \
    arctan sinh cosh tanh arcsinh arccosh arctanh exp exp2 exp10 \
    expm1 log log2 log10 log1p interpolate norm global_norm dot \
    cosine_sim clip_by_global_norm get_pi get_e get_eps";
/// The functions that `extended` added to those.
const EXTENDED_FUNCTIONS: &str =
    "step mean rms fan_out fan_in row_mean col_mean orthogonalize if_matrix";

/// Returns the keys that an evaluator's `job` had in format 1. They included the engine version and
/// the instruction set, and cannot be rewritten, because a key is a digest.
pub fn list_earlier_keys(job: &Job) -> Vec<JobKey> {
    if job.get_backend() != Backend::Evaluator {
        return Vec::new();
    }
    let compute_key = |name| {
        job.compute_key_for(BackendId {
            name,
            version: ENGINE_VERSION,
        })
    };
    INSTRUCTION_SETS.map(compute_key).into()
}

pub fn upgrade_document(name: &str, body: Vec<u8>) -> Result<Vec<u8>> {
    let upgrade_json: fn(&mut Value) = match name {
        v1::CHECKPOINT_DOCUMENT => return upgrade_checkpoint(&body),
        "data" => upgrade_data_fingerprints,
        "plan" | "unfinished funnel" => upgrade_configuration,
        _ => return Ok(body),
    };
    let mut document =
        serde_json::from_slice(&body).map_err(|error| create_corruption_error(name, error))?;
    upgrade_json(&mut document);
    Ok(document.to_string().into_bytes())
}

pub fn upgrade_jobs(connection: &Connection) -> Result<()> {
    let rows: Vec<(Vec<u8>, Vec<u8>)> = connection
        .prepare("SELECT key, outcomes FROM jobs")?
        .query_map([], |row| row.try_into())?
        .collect::<rusqlite::Result<_>>()?;
    let mut update = connection.prepare("UPDATE jobs SET outcomes = ? WHERE key = ?")?;
    for (key, bytes) in rows {
        let records: Vec<v2::OutcomeRecord> = v1::decode_outcome_records(&bytes)?
            .into_iter()
            .map(|base| v2::OutcomeRecord {
                base,
                shard_losses: None,
            })
            .collect();
        update.execute(params![
            postcard::to_vec(&records).expect("outcomes serialize"),
            key
        ])?;
    }
    Ok(())
}

/// Moves the genomes into a table.
fn upgrade_checkpoint(body: &[u8]) -> Result<Vec<u8>> {
    let record: v1::CheckpointRecord = v1::unseal_checkpoint(body)?;
    let mut genomes = Vec::new();
    let mut add_genome = |genome| {
        genomes.push(genome);
        genomes.len() - 1
    };
    let mut islands = Vec::new();
    for island in record.islands {
        let mut upgrade_members = |members: Vec<v1::MemberRecord<_>>| {
            let upgrade_member = |member: v1::MemberRecord<_>| v1::MemberRecord {
                genome: add_genome(member.genome),
                hash: member.hash,
                penalized_fitness: member.penalized_fitness,
            };
            members.into_iter().map(upgrade_member).collect()
        };
        islands.push(v1::IslandRecord {
            members: upgrade_members(island.members),
            initial_members: upgrade_members(island.initial_members),
            elites: upgrade_members(island.elites),
            plateau_fitness: island.plateau_fitness,
            stagnation_count: island.stagnation_count,
        });
    }
    let mut pending = Vec::new();
    for job in record.pending {
        let upgrade_child = |child: v1::ChildRecord<_>| v1::ChildRecord {
            genome: add_genome(child.genome),
            island_index: child.island_index,
            live_statement_count: child.live_statement_count,
        };
        pending.push(v1::PendingRecord {
            hash: job.hash,
            parent: job.parent,
            mutation_index: job.mutation_index,
            proposal_index: job.proposal_index,
            cost: job.cost,
            cutoffs: job.cutoffs,
            children: job.children.into_iter().map(upgrade_child).collect(),
        });
    }
    Ok(v1::seal_checkpoint(&v2::CheckpointRecord {
        genomes,
        first_comparable_id: record.round_start_job_count,
        scoring_id: None,
        state: v1::StateRecord {
            islands,
            pending,
            counts: record.counts,
            round_start_job_count: record.round_start_job_count,
            seed_fitness_offset: record.seed_fitness_offset,
            history: record.history,
            elapsed_seconds: record.elapsed_seconds,
        },
    }))
}

/// Records the reader that prepared the data, and allows several fingerprints for one file.
fn upgrade_data_fingerprints(document: &mut Value) {
    for fingerprint in document
        .as_object_mut()
        .into_iter()
        .flat_map(|entries| entries.values_mut())
    {
        *fingerprint = json!([fingerprint.take()]);
    }
    *document = json!({"reader_version": READER_VERSION, "fingerprints": document.take()});
}

/// Makes explicit, at any depth, what later versions would otherwise decide differently.
fn upgrade_configuration(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(upgrade_configuration),
        Value::Object(entries) => {
            for (key, entry) in entries {
                if key == "functions" || key == "without" {
                    expand_function_sets(entry);
                }
                upgrade_configuration(entry);
            }
            pin_target_kind(value);
        }
        _ => {}
    }
}

fn expand_function_sets(names: &mut Value) {
    let mut expanded = Vec::new();
    for name in names
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str)
    {
        let sets = match name.trim() {
            "paper" => &[PAPER_FUNCTIONS][..],
            "extended" => &[PAPER_FUNCTIONS, EXTENDED_FUNCTIONS],
            _ => &[name],
        };
        expanded.extend(sets.iter().flat_map(|set| set.split_whitespace()));
    }
    *names = json!(expanded);
}

/// A suite that was derived from a user's file says in its description whether the targets were
/// taken for classes. Later readers infer that differently, or ask for it.
fn pin_target_kind(suite: &mut Value) {
    let description = suite
        .get("about")
        .and_then(Value::as_str)
        .unwrap_or_default();
    let kind = match description.split_once(" features, ") {
        Some((_, targets)) if targets.starts_with("classification into ") => "Classification",
        Some((_, targets)) if targets.starts_with("regression on ") => "Regression",
        _ => return,
    };
    let tasks = suite.get_mut("tasks").and_then(Value::as_array_mut);
    for task_kind in tasks
        .into_iter()
        .flatten()
        .filter_map(|task| task.get_mut("kind"))
    {
        if task_kind.is_null() {
            *task_kind = json!(kind);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn function_sets_expand_to_the_functions_of_format_1() {
        let mut plan = json!({"search": {"functions": ["extended"], "without": ["paper", "rms"]}});
        upgrade_configuration(&mut plan);
        let [functions, excluded] =
            ["functions", "without"].map(|key| plan["search"][key].as_array().unwrap());
        assert_eq!([functions.len(), excluded.len()], [53, 45]);
        assert!(
            functions
                .iter()
                .all(|name| dsl::Func::from_name(name.as_str().unwrap()).is_some())
        );
    }
}

//! Tests the queries of a run's database against plain Rust over the same rows.

use dsl::{Mutation, ProgramHash};
use optforge::evolution::TrainedProgram;
use optforge::storage::{Database, RunDirectory, StoredProgram};
use rand::{Rng, RngExt};
use std::sync::Arc;

const ROW_COUNT: u64 = 600;
/// The distance between consecutive identifiers, which spreads the rows over many index segments.
const ID_STRIDE: u64 = 3000;
const ISLAND_COUNT: usize = 3;
/// The number of parts of a search in `find_best_by_island_and_period`.
const PERIOD_COUNT: u64 = 4;
const LENGTH_PENALTY: f64 = 0.03;

/// A database, and the rows that it holds. The parent of the row at `index` is at `index / 2`.
struct Fixture {
    rows: Vec<TrainedProgram>,
    database: Arc<Database>,
    _directory: tempfile::TempDir,
}

fn create_fixture() -> Fixture {
    let mut rng = proxy_tasks::rng::create_rng("test", &[]);
    let rows: Vec<_> = (0..ROW_COUNT)
        .map(|index| generate_row(index, &mut rng))
        .collect();
    let directory = tempfile::tempdir().unwrap();
    let run = RunDirectory::create(Some(directory.path()), "", |run| {
        run.database.save_programs(&rows)
    })
    .unwrap();
    Fixture {
        rows,
        database: run.database,
        _directory: directory,
    }
}

fn compute_hash(proposal_index: u64) -> ProgramHash {
    let digest = blake3::hash(&proposal_index.to_le_bytes());
    ProgramHash(*digest.as_bytes().first_chunk().unwrap())
}

fn generate_row(proposal_index: u64, rng: &mut impl Rng) -> TrainedProgram {
    let body = "g = tanh(g)\n".repeat(rng.random_range(1..20));
    TrainedProgram {
        id: proposal_index * ID_STRIDE,
        hash: compute_hash(proposal_index),
        parent: (proposal_index > 0).then(|| compute_hash(proposal_index / 2)),
        mutation: Mutation::Wrap,
        island_index: rng.random_range(0..ISLAND_COUNT),
        proposal_index,
        program: dsl::parse(&format!("def train(w, g, v, lr):\n{body}return g, v")).unwrap(),
        cost: rng.random_range(1..40) as f32,
        losses: Vec::new(),
        fitness: rng.random_bool(0.7).then(|| rng.random()),
    }
}

/// Returns the rows that have a fitness, best first, with `length_penalty` added for each call.
fn rank_rows(rows: &[TrainedProgram], length_penalty: f64) -> Vec<&TrainedProgram> {
    let penalize_fitness = |row: &TrainedProgram| {
        row.fitness.unwrap() + length_penalty * row.program.call_count() as f64
    };
    let mut ranking: Vec<_> = rows.iter().filter(|row| row.fitness.is_some()).collect();
    ranking.sort_by(|a, b| penalize_fitness(a).total_cmp(&penalize_fitness(b)));
    ranking
}

#[track_caller]
fn assert_same_programs(
    actual: optforge::Result<Vec<StoredProgram>>,
    expected: &[&TrainedProgram],
) {
    let actual_indices: Vec<u64> = actual
        .unwrap()
        .iter()
        .map(|program| program.proposal_index)
        .collect();
    let expected_indices: Vec<u64> = expected.iter().map(|row| row.proposal_index).collect();
    assert_eq!(actual_indices, expected_indices);
}

#[test]
fn find_best_programs_ranks_by_fitness() {
    let Fixture { rows, database, .. } = &create_fixture();
    assert_same_programs(database.find_best_programs(25), &rank_rows(rows, 0.0)[..25]);
}

#[test]
fn find_best_by_group_ranks_each_group_by_penalized_fitness() {
    let Fixture { rows, database, .. } = &create_fixture();
    let ranking = rank_rows(rows, LENGTH_PENALTY);
    assert_same_programs(
        database.find_best_by_group(25, LENGTH_PENALTY, |_| 0),
        &ranking[..25],
    );

    let (first_group, second_group): (Vec<_>, Vec<_>) =
        ranking.iter().partition(|row| row.island_index < 2);
    assert_same_programs(
        database.find_best_by_group(5, LENGTH_PENALTY, |island_index| island_index as usize / 2),
        &[&first_group[..5], &second_group[..5]].concat(),
    );
}

#[test]
fn find_best_by_island_and_period_orders_by_rank_in_group_then_fitness() {
    const COUNT_PER_GROUP: usize = 3;
    let Fixture { rows, database, .. } = &create_fixture();
    let penalized_ranking = rank_rows(rows, LENGTH_PENALTY);
    let compute_group = |row: &TrainedProgram| {
        (
            row.island_index,
            PERIOD_COUNT * row.proposal_index / ROW_COUNT,
        )
    };
    let mut expected = rank_rows(rows, 0.0);
    expected.sort_by_key(|row| {
        let mut group_ranking = penalized_ranking
            .iter()
            .filter(|other| compute_group(other) == compute_group(row));
        group_ranking.position(|other| other.id == row.id)
    });
    assert_same_programs(
        database.find_best_by_island_and_period(COUNT_PER_GROUP, LENGTH_PENALTY),
        &expected[..COUNT_PER_GROUP * ISLAND_COUNT * PERIOD_COUNT as usize],
    );
}

/// Returns the rows that no row of at most their size beats, smallest first.
fn compute_pareto_front(
    rows: &[TrainedProgram],
    get_size: fn(&TrainedProgram) -> usize,
) -> Vec<&TrainedProgram> {
    let mut front = Vec::new();
    for row in rank_rows(rows, 0.0) {
        if front
            .first()
            .is_none_or(|&smallest| get_size(row) < get_size(smallest))
        {
            front.insert(0, row);
        }
    }
    front
}

#[test]
fn length_and_cost_fronts_are_pareto_optimal() {
    let Fixture { rows, database, .. } = &create_fixture();
    assert_same_programs(
        database.find_length_front(),
        &compute_pareto_front(rows, |row| row.program.call_count()),
    );
    assert_same_programs(
        database.find_cost_front(),
        &compute_pareto_front(rows, |row| row.cost as usize),
    );
}

#[test]
fn compute_progress_by_island_gives_best_fitness_so_far() {
    let Fixture { rows, database, .. } = &create_fixture();
    let points_by_island = database.compute_progress_by_island().unwrap();
    assert_eq!(points_by_island.len(), ISLAND_COUNT);
    for (island_index, points) in points_by_island {
        assert!(
            (50..=200).contains(&points.len()),
            "{} points",
            points.len()
        );
        for point in points {
            let ranking = rank_rows(&rows[..=point.proposal_index as usize], 0.0);
            let best_row = ranking
                .iter()
                .find(|row| row.island_index == island_index as usize)
                .unwrap();
            assert_eq!(Some(point.fitness), best_row.fitness);
        }
    }
}

#[test]
fn find_by_hash_prefix_returns_match_or_two_ambiguous_ones() {
    let Fixture { rows, database, .. } = &create_fixture();
    for row in rows.iter().step_by(37) {
        assert_same_programs(
            database.find_by_hash_prefix(&row.hash.to_string()[..8]),
            &[row],
        );
    }
    assert_eq!(database.find_by_hash_prefix("").unwrap().len(), 2);
}

#[test]
fn trace_lineage_returns_ancestors_with_gains() {
    let Fixture { rows, database, .. } = &create_fixture();
    let lineage = database
        .trace_lineage(&compute_hash(599).to_string())
        .unwrap();
    let expected_rows = [0, 1, 2, 4, 9, 18, 37, 74, 149, 299, 599].map(|index| &rows[index]);
    let hashes: Vec<&str> = lineage
        .iter()
        .map(|ancestor| ancestor.hash.as_str())
        .collect();
    assert_eq!(hashes, expected_rows.map(|row| row.hash.to_string()));
    for (ancestor, [parent, child]) in lineage[1..].iter().zip(expected_rows.array_windows()) {
        let expected_gain = parent
            .fitness
            .zip(child.fitness)
            .map(|(parent, child)| parent - child);
        assert_eq!(ancestor.gain, expected_gain);
    }
}

#[test]
fn program_retrained_in_later_segment_counts_once_with_its_latest_fitness() {
    let mut fixture = create_fixture();
    let mut parent = fixture.rows.swap_remove(5);
    parent.id = ROW_COUNT * ID_STRIDE;
    parent.proposal_index = ROW_COUNT;
    parent.fitness = Some(-1.0);
    let child = TrainedProgram {
        id: parent.id + 1,
        hash: compute_hash(ROW_COUNT),
        parent: Some(parent.hash),
        proposal_index: ROW_COUNT + 1,
        fitness: Some(-1.0),
        ..fixture.rows.swap_remove(6)
    };
    let new_rows = [parent, child];
    let database = &fixture.database;
    database.save_programs(&new_rows).unwrap();

    let [parent, child] = &new_rows;
    assert_eq!(database.count_distinct_programs().unwrap(), ROW_COUNT + 1);
    assert_same_programs(
        database.find_by_hash_prefix(&parent.hash.to_string()),
        &[parent],
    );
    // The older program wins a tie.
    assert_same_programs(database.find_best_programs(2), &[parent, child]);
    let lineage = database.trace_lineage(&child.hash.to_string()).unwrap();
    assert_eq!(lineage.last().unwrap().gain, Some(0.0));
}

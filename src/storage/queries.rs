//! Queries of the table `programs`.

use super::database::Database;
use super::errors::create_corruption_error;
use crate::error::Result;
use dsl::Program;
use dsl::transform::normalize_program;
use rusqlite::{OptionalExtension, Params};
use std::collections::BTreeMap;

/// The number of equal parts of a search from which diverse programs are drawn.
const PERIOD_COUNT: i64 = 4;
const MAX_PROGRESS_POINT_COUNT: i64 = 200;

/// A program that a search has trained.
#[derive(Clone, Debug)]
pub struct StoredProgram {
    /// Its hash, in hexadecimal.
    pub hash: String,
    /// The program, without dead lines.
    pub program: Program,
    /// Its fitness on the search's own seed, or `None` if it diverged or was eliminated.
    pub fitness: Option<f64>,
    /// The cost of its update, relative to AdamW's.
    pub cost: f64,
    /// The island that it was proposed on.
    pub island_index: u32,
    /// The number of children that had been proposed by then.
    pub proposal_index: u64,
}

/// The best fitness of an island up to one point of the search.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct BestFitnessPoint {
    /// The number of children that had been proposed.
    pub proposal_index: u64,
    /// The best fitness until then.
    pub fitness: f64,
}

/// The indexed columns of a program that has a fitness.
#[derive(Clone, Copy)]
struct ScoreRow {
    id: i64,
    island_index: u32,
    proposal_index: i64,
    /// The part of the search that it was proposed in.
    period_index: i64,
    statement_count: u32,
    fitness: f64,
}

impl Database {
    /// Returns the `count` programs with the best fitness.
    pub fn find_best_programs(&self, count: usize) -> Result<Vec<StoredProgram>> {
        let best_ids = format!(
            "SELECT id FROM programs WHERE {} AND fitness IS NOT NULL ORDER BY fitness, id LIMIT ?",
            self.format_segment_condition()?
        );
        self.select_programs(
            &format!("WHERE id IN ({best_ids}) ORDER BY fitness, id"),
            [count as i64],
        )
    }

    /// Groups the islands by `get_group_index`, and returns the `count` best programs of each group
    /// in turn, with `length_penalty` added for each statement.
    pub fn find_best_by_group(
        &self,
        count: usize,
        length_penalty: f64,
        get_group_index: impl Fn(u32) -> usize,
    ) -> Result<Vec<StoredProgram>> {
        let groups = self.rank_groups(count, length_penalty, |row| {
            get_group_index(row.island_index)
        })?;
        self.load_programs(groups.into_iter().flatten())
    }

    /// Returns the `count` best programs of each island in each quarter of the search: first all
    /// the best ones, then all the second best, and so on.
    pub fn find_best_by_island_and_period(
        &self,
        count: usize,
        length_penalty: f64,
    ) -> Result<Vec<StoredProgram>> {
        let groups = self.rank_groups(count, length_penalty, |row| {
            (row.island_index, row.period_index)
        })?;
        let mut ranked_rows: Vec<(usize, ScoreRow)> = groups
            .into_iter()
            .flat_map(|rows| rows.into_iter().enumerate())
            .collect();
        ranked_rows.sort_by(|(a_rank, a), (b_rank, b)| {
            a_rank
                .cmp(b_rank)
                .then(a.fitness.total_cmp(&b.fitness))
                .then(a.id.cmp(&b.id))
        });
        self.load_programs(ranked_rows.into_iter().map(|(_, row)| row))
    }

    fn rank_groups<Key: Ord>(
        &self,
        count: usize,
        length_penalty: f64,
        get_key: impl Fn(&ScoreRow) -> Key,
    ) -> Result<Vec<Vec<ScoreRow>>> {
        let compute_sort_key = |row: &ScoreRow| {
            (
                row.fitness + length_penalty * f64::from(row.statement_count),
                row.id,
            )
        };
        let mut groups = BTreeMap::<Key, Vec<ScoreRow>>::new();
        self.visit_scores(PERIOD_COUNT, |row| {
            let best_rows = groups.entry(get_key(&row)).or_default();
            let index =
                best_rows.partition_point(|other| compute_sort_key(other) < compute_sort_key(&row));
            best_rows.insert(index, row);
            best_rows.truncate(count);
        })?;
        Ok(groups.into_values().collect())
    }

    /// Returns the best fitness so far of each island, at up to 200 points of the search.
    pub fn compute_progress_by_island(&self) -> Result<BTreeMap<u32, Vec<BestFitnessPoint>>> {
        let mut rows_by_island = BTreeMap::<u32, Vec<ScoreRow>>::new();
        self.visit_scores(MAX_PROGRESS_POINT_COUNT, |row| {
            let rows = rows_by_island.entry(row.island_index).or_default();
            let fitness = rows
                .last()
                .map_or(row.fitness, |last| last.fitness.min(row.fitness));
            rows.pop_if(|last| last.period_index == row.period_index);
            rows.push(ScoreRow { fitness, ..row });
        })?;
        let create_point = |row: &ScoreRow| BestFitnessPoint {
            proposal_index: row.proposal_index as u64,
            fitness: row.fitness,
        };
        let points_by_island = rows_by_island
            .into_iter()
            .map(|(island_index, rows)| (island_index, rows.iter().map(create_point).collect()));
        Ok(points_by_island.collect())
    }

    /// Visits the programs that have a fitness, in the order of proposal.
    fn visit_scores(&self, period_count: i64, mut visit: impl FnMut(ScoreRow)) -> Result<()> {
        let connection = self.lock_connection();
        let mut query = connection.prepare(
            "SELECT id, island, born, born * ? / (SELECT max(born) + 1 FROM programs), statements,
                    fitness
             FROM programs ORDER BY born",
        )?;
        let mut rows = query.query([period_count])?;
        while let Some(row) = rows.next()? {
            if let Some(fitness) = row.get(5)? {
                visit(ScoreRow {
                    id: row.get(0)?,
                    island_index: row.get(1)?,
                    proposal_index: row.get(2)?,
                    period_index: row.get(3)?,
                    statement_count: row.get(4)?,
                    fitness,
                });
            }
        }
        Ok(())
    }

    /// Returns the Pareto front of fitness and length, shortest first.
    pub fn find_length_front(&self) -> Result<Vec<StoredProgram>> {
        self.find_pareto_front("statements")
    }

    /// Returns the Pareto front of fitness and cost, cheapest first.
    pub fn find_cost_front(&self) -> Result<Vec<StoredProgram>> {
        self.find_pareto_front("cost")
    }

    fn find_pareto_front(&self, column: &str) -> Result<Vec<StoredProgram>> {
        // Each query seeks to the next value in an index, so few rows of a large run are read.
        let next_value_query = format!(
            "SELECT id, {column}, fitness FROM programs
             WHERE {} AND fitness IS NOT NULL AND {column} > ? ORDER BY {column}, fitness LIMIT 1",
            self.format_segment_condition()?
        );
        let mut front = Vec::new();
        let mut last_value = -1.0;
        let mut best_fitness = f64::INFINITY;
        loop {
            let row: Option<(i64, f64, f64)> = self
                .lock_connection()
                .prepare_cached(&next_value_query)?
                .query_row([last_value], |row| row.try_into())
                .optional()?;
            let Some((id, value, fitness)) = row else {
                return Ok(front);
            };
            if fitness < best_fitness {
                front.extend(self.select_programs("WHERE id = ?", [id])?);
                best_fitness = fitness;
            }
            last_value = value;
        }
    }

    /// Returns up to two different programs whose hashes start with `prefix`.
    pub fn find_by_hash_prefix(&self, prefix: &str) -> Result<Vec<StoredProgram>> {
        let matching_ids = format!(
            "SELECT max(id) FROM programs WHERE {} GROUP BY hash LIMIT 2",
            self.format_prefix_condition()?
        );
        self.select_programs(&format!("WHERE id IN ({matching_ids})"), [prefix])
    }

    /// Returns the start programs of all searches in this database, in order. Each is on the first of
    /// its islands.
    pub fn list_start_programs(&self) -> Result<Vec<StoredProgram>> {
        let start_ids = "SELECT min(id) FROM programs WHERE born = 0 GROUP BY island";
        self.select_programs(&format!("WHERE id IN ({start_ids}) ORDER BY id"), [])
    }

    /// Returns the same programs as [`Database::list_start_programs`], without their records.
    pub fn read_starts(&self) -> Result<Vec<Program>> {
        Ok(self
            .list_start_programs()?
            .into_iter()
            .map(|start| start.program)
            .collect())
    }

    /// Counts the different hashes.
    pub fn count_distinct_programs(&self) -> Result<u64> {
        let query = format!(
            "SELECT count(DISTINCT hash) FROM programs WHERE {}",
            self.format_prefix_condition()?
        );
        // One query for all hashes would need a temporary file as large as the index.
        let mut total = 0;
        for first_byte in 0..=u8::MAX {
            let count: u32 = self
                .lock_connection()
                .prepare_cached(&query)?
                .query_row([format!("{first_byte:02x}")], |row| row.get(0))?;
            total += u64::from(count);
        }
        Ok(total)
    }

    /// Returns the condition that a row's hash starts with `?1`.
    fn format_prefix_condition(&self) -> Result<String> {
        Ok(format!(
            "{} AND hash >= ?1 AND hash < ?1 || 'g'",
            self.format_segment_condition()?
        ))
    }

    /// Returns a condition that every row meets, and that lets a query use the indexes of
    /// `schema.sql`.
    pub(super) fn format_segment_condition(&self) -> Result<String> {
        let query = "SELECT coalesce(max(id), 0) >> 17 FROM programs";
        let last_segment: u32 = self
            .lock_connection()
            .query_row(query, [], |row| row.get(0))?;
        let segments: Vec<String> = (0..=last_segment)
            .map(|segment| segment.to_string())
            .collect();
        Ok(format!("id >> 17 IN ({})", segments.join(", ")))
    }

    fn load_programs(&self, rows: impl Iterator<Item = ScoreRow>) -> Result<Vec<StoredProgram>> {
        let mut programs = Vec::new();
        for row in rows {
            programs.extend(self.select_programs("WHERE id = ?", [row.id])?);
        }
        Ok(programs)
    }

    fn select_programs(
        &self,
        clauses: &str,
        parameters: impl Params,
    ) -> Result<Vec<StoredProgram>> {
        let connection = self.lock_connection();
        let mut query = connection.prepare_cached(&format!(
            "SELECT hash, source, fitness, cost, island, born FROM programs {clauses}"
        ))?;
        let mut rows = query.query(parameters)?;
        let mut programs = Vec::new();
        while let Some(row) = rows.next()? {
            programs.push(StoredProgram {
                hash: row.get("hash")?,
                program: parse_stored_source(&row.get::<_, String>("source")?)?,
                fitness: row.get("fitness")?,
                cost: row.get("cost")?,
                island_index: row.get("island")?,
                proposal_index: row.get::<_, i64>("born")? as u64,
            });
        }
        Ok(programs)
    }
}

pub(super) fn parse_stored_source(source: &str) -> Result<Program> {
    let program = dsl::parse(source)
        .map_err(|error| create_corruption_error("record of a program", error))?;
    Ok(normalize_program(&program))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn segment_condition_lets_queries_use_the_indexes() {
        let directory = tempfile::tempdir().unwrap();
        let database = Database::open_or_create(&directory.path().join("run.sqlite")).unwrap();
        for column in ["hash", "fitness", "statements", "cost"] {
            let query = format!(
                "EXPLAIN QUERY PLAN SELECT id FROM programs WHERE {} {} AND {column} = 1",
                database.format_segment_condition().unwrap(),
                if column == "hash" {
                    ""
                } else {
                    "AND fitness IS NOT NULL"
                }
            );
            let plan: String = database
                .lock_connection()
                .query_row(&query, [], |row| row.get("detail"))
                .unwrap();
            assert!(
                plan.contains(&format!("(<expr>=? AND {column}=?")),
                "{plan}"
            );
        }
    }
}

//! Converts between the live state of an evolution and its records. Decoding gives `None` for a
//! record that is not valid.

use super::v1::{
    self, ArgumentRecord, ChildRecord, CountsRecord, ExpressionRecord, HistoryRecord, IslandRecord,
    MemberRecord, PendingRecord, StateRecord, StatementRecord,
};
use super::v3;
use super::v4::{CheckpointRecord, ProgramRecord, list_mutation_names};
use crate::error::Result;
use crate::evolution::{
    Child, EvolutionCounts, EvolutionState, HistoryPoint, Island, Member, PendingEvaluation,
    ScoringId,
};
use crate::storage::errors::create_corruption_error;
use dsl::{Arg, Expr, Func, Mutation, Program, ProgramHash, Statement, Var};
use std::collections::HashMap;
use std::sync::Arc;

/// Returns the index of a genome in the checkpoint's table.
type GenomeIndexer<'a> = dyn FnMut(&Arc<Program>) -> usize + 'a;

/// Copies the counts between the live type and the record, which have the same field names.
macro_rules! convert_counts {
    ($counts:expr => $target:ident) => {
        $target {
            proposal_count: $counts.proposal_count,
            cache_hit_count: $counts.cache_hit_count,
            rejected_count: $counts.rejected_count,
            round_count: $counts.round_count,
            applied_job_count: $counts.applied_job_count,
            statement_count: $counts.statement_count,
            live_statement_count: $counts.live_statement_count,
            training_step_count: $counts.training_step_count,
            flop_count: $counts.flop_count,
            best_fitness: $counts.best_fitness,
        }
    };
}

pub fn encode_checkpoint(state: &EvolutionState) -> Vec<u8> {
    let mut genomes = Vec::new();
    let mut genome_indices = HashMap::new();
    let state_record = encode_state(state, &mut |genome| {
        *genome_indices
            .entry(Arc::as_ptr(genome))
            .or_insert_with(|| {
                genomes.push(encode_program(genome));
                genomes.len() - 1
            })
    });
    v1::seal_checkpoint(&CheckpointRecord {
        genomes,
        state: state_record,
        first_comparable_id: state.first_comparable_id,
        scoring_id: state.scoring_id.map(|id| id.0),
    })
}

pub fn decode_checkpoint(body: &[u8]) -> Result<EvolutionState> {
    let record: CheckpointRecord = v1::unseal_checkpoint(body)?;
    let decode_record = || {
        let decode_genome = |genome| decode_program(genome).map(Arc::new);
        let genomes: Option<Vec<Arc<Program>>> =
            record.genomes.into_iter().map(decode_genome).collect();
        Some(EvolutionState {
            first_comparable_id: record.first_comparable_id,
            scoring_id: record.scoring_id.map(ScoringId),
            ..decode_state(record.state, &genomes?)?
        })
    };
    decode_record().ok_or_else(|| {
        create_corruption_error(v1::CHECKPOINT_DOCUMENT, "it has an invalid program")
    })
}

fn encode_program(program: &Program) -> ProgramRecord {
    let encode_variable = |variable: Var| variable.index() as u16;
    let encode_argument = |argument| match argument {
        Arg::Var(variable) => ArgumentRecord::Variable(encode_variable(variable)),
        Arg::Number(number) => ArgumentRecord::Number(number),
    };
    let encode_statement = |statement: &Statement| StatementRecord {
        target: encode_variable(statement.target),
        expression: match statement.expr {
            Expr::Copy(argument) => ExpressionRecord::Copy(encode_argument(argument)),
            Expr::Call(function, arguments) => {
                ExpressionRecord::Call(function.opcode(), arguments.map(encode_argument))
            }
        },
    };
    let base = v3::ProgramRecord {
        statements: program.statements().iter().map(encode_statement).collect(),
        results: program
            .results()
            .iter()
            .copied()
            .map(encode_variable)
            .collect(),
        state_count: program.state_count(),
        names: program.names().to_vec(),
    };
    let indices = 0..program.statements().len();
    ProgramRecord {
        base,
        frozen_indices: indices
            .filter(|&index| program.statements()[index].is_frozen)
            .collect(),
    }
}

fn decode_program(
    ProgramRecord {
        base: record,
        frozen_indices,
    }: ProgramRecord,
) -> Option<Program> {
    let decode_variable = |index: u16| Var::from_index(index.into()).ok();
    let decode_argument = |argument| match argument {
        ArgumentRecord::Variable(index) => decode_variable(index).map(Arg::Var),
        ArgumentRecord::Number(number) => Some(Arg::Number(number)),
    };
    let mut statements = Vec::new();
    for statement in record.statements {
        let expr = match statement.expression {
            ExpressionRecord::Copy(argument) => Expr::Copy(decode_argument(argument)?),
            ExpressionRecord::Call(opcode, arguments) => {
                let [first, second, third] = arguments.map(decode_argument);
                Expr::Call(Func::from_opcode(opcode).ok()?, [first?, second?, third?])
            }
        };
        statements.push(Statement::new(decode_variable(statement.target)?, expr));
    }
    for index in frozen_indices {
        statements.get_mut(index)?.is_frozen = true;
    }
    let results = record
        .results
        .into_iter()
        .map(decode_variable)
        .collect::<Option<_>>()?;
    dsl::build_program(statements, results, record.state_count, record.names).ok()
}

fn encode_state(state: &EvolutionState, get_index: &mut GenomeIndexer) -> StateRecord<usize> {
    let encode_point = |point: &HistoryPoint| HistoryRecord {
        proposal_count: point.proposal_count as f64,
        cache_hit_rate: point.cache_hit_rate,
        dead_fraction: point.dead_fraction,
    };
    StateRecord {
        islands: state
            .islands
            .iter()
            .map(|island| encode_island(island, get_index))
            .collect(),
        pending: state
            .pending
            .iter()
            .map(|pending| encode_pending(pending, get_index))
            .collect(),
        counts: convert_counts!(state.counts => CountsRecord),
        round_start_job_count: state.round_start_job_count,
        seed_fitness_offset: state.seed_fitness_offset,
        history: state.history.iter().map(encode_point).collect(),
        elapsed_seconds: state.elapsed_seconds,
    }
}

fn decode_state(record: StateRecord<usize>, genomes: &[Arc<Program>]) -> Option<EvolutionState> {
    let decode_point = |point: HistoryRecord| HistoryPoint {
        proposal_count: point.proposal_count as u64,
        cache_hit_rate: point.cache_hit_rate,
        dead_fraction: point.dead_fraction,
    };
    Some(EvolutionState {
        islands: record
            .islands
            .into_iter()
            .map(|island| decode_island(island, genomes))
            .collect::<Option<_>>()?,
        pending: record
            .pending
            .into_iter()
            .map(|pending| decode_pending(pending, genomes))
            .collect::<Option<_>>()?,
        counts: convert_counts!(record.counts => EvolutionCounts),
        round_start_job_count: record.round_start_job_count,
        seed_fitness_offset: record.seed_fitness_offset,
        history: record.history.into_iter().map(decode_point).collect(),
        elapsed_seconds: record.elapsed_seconds,
        ..EvolutionState::default()
    })
}

fn encode_island(island: &Island, get_index: &mut GenomeIndexer) -> IslandRecord<usize> {
    let mut encode_member = |member: &Member| MemberRecord {
        genome: get_index(&member.genome),
        hash: member.hash.0,
        penalized_fitness: member.penalized_fitness,
    };
    IslandRecord {
        members: island.members.iter().map(&mut encode_member).collect(),
        initial_members: island
            .initial_members
            .iter()
            .map(&mut encode_member)
            .collect(),
        elites: island.elites.iter().map(&mut encode_member).collect(),
        plateau_fitness: island.plateau_fitness,
        stagnation_count: island.stagnation_count,
    }
}

fn decode_island(record: IslandRecord<usize>, genomes: &[Arc<Program>]) -> Option<Island> {
    let decode_member = |member: MemberRecord<usize>| {
        Some(Member {
            genome: genomes.get(member.genome)?.clone(),
            hash: ProgramHash(member.hash),
            penalized_fitness: member.penalized_fitness,
        })
    };
    let decode_members = |members: Vec<_>| {
        members
            .into_iter()
            .map(decode_member)
            .collect::<Option<Vec<_>>>()
    };
    Some(Island {
        members: decode_members(record.members)?.into(),
        initial_members: decode_members(record.initial_members)?,
        elites: decode_members(record.elites)?,
        plateau_fitness: record.plateau_fitness,
        stagnation_count: record.stagnation_count,
    })
}

fn encode_pending(
    pending: &PendingEvaluation,
    get_index: &mut GenomeIndexer,
) -> PendingRecord<usize> {
    let encode_child = |child: &Child| ChildRecord {
        genome: get_index(&child.genome),
        island_index: child.island_index,
        live_statement_count: child.live_statement_count,
    };
    let mutation_index = list_mutation_names().position(|name| name == pending.mutation.name());
    PendingRecord {
        hash: pending.hash.0,
        parent: pending.parent.map(|hash| hash.0),
        mutation_index: mutation_index.expect("the format lists every mutation"),
        proposal_index: pending.proposal_index,
        cost: pending.cost,
        cutoffs: pending.cutoffs.clone(),
        children: pending.children.iter().map(encode_child).collect(),
    }
}

fn decode_pending(
    record: PendingRecord<usize>,
    genomes: &[Arc<Program>],
) -> Option<PendingEvaluation> {
    let decode_child = |child: ChildRecord<usize>| {
        Some(Child {
            genome: genomes.get(child.genome)?.clone(),
            island_index: child.island_index,
            live_statement_count: child.live_statement_count,
        })
    };
    Some(PendingEvaluation {
        hash: ProgramHash(record.hash),
        parent: record.parent.map(ProgramHash),
        mutation: Mutation::from_name(list_mutation_names().nth(record.mutation_index)?).ok()?,
        proposal_index: record.proposal_index,
        cost: record.cost,
        cutoffs: record.cutoffs,
        children: record
            .children
            .into_iter()
            .map(decode_child)
            .collect::<Option<_>>()?,
    })
}

//! Replaces statements by their arguments. Bypasses with small effects are tested in groups.

use super::{Edit, Simplifier, is_change_allowed};
use crate::error::Result;
use crate::stages::simplify::config::PROXY_TOLERANCE;
use crate::stages::simplify::result::ChangeKind;
use crate::statistics::compute_fitness;
use dsl::Program;
use dsl::analysis::find_live_calls;
use dsl::transform::list_bypasses;

/// A bypass that loses more fitness than this on one seed is not measured on the others.
const MAX_SCREENING_LOSS: f64 = 0.05;
/// A bypass with a larger effect on one seed is tested alone, so that a gain cannot hide a loss.
const MAX_GROUPED_EFFECT: f64 = PROXY_TOLERANCE;
const MAX_GROUP_SIZE: usize = 8;

#[derive(Clone, Copy)]
struct BypassCandidate {
    statement_index: usize,
    /// Which of the statement's possible replacements.
    replacement_index: usize,
}

impl BypassCandidate {
    /// Returns `None` if the bypass is not allowed, or an earlier one has made the statement dead.
    fn create_edit(self, program: &Program) -> Option<Edit> {
        if !find_live_calls(program).contains(&self.statement_index) {
            return None;
        }
        list_edits(program, self.statement_index).nth(self.replacement_index)?
    }
}

/// Returns an item for each bypass of a statement, which is `None` if the bypass is not allowed.
fn list_edits(program: &Program, statement_index: usize) -> impl Iterator<Item = Option<Edit>> {
    let statement = dsl::syntax::format_statement(program, statement_index);
    let bypasses = list_bypasses(program, statement_index).into_iter();
    bypasses.map(move |bypass| {
        is_change_allowed(program, &bypass.program, ChangeKind::Bypass).then(|| Edit {
            kind: ChangeKind::Bypass,
            description: format!("{statement} -> {}", bypass.replacement),
            program: bypass.program,
            function: program.statements()[statement_index].expr.func(),
        })
    })
}

impl Simplifier<'_> {
    /// Tries every bypass once, and returns whether any was accepted.
    pub(super) fn try_bypasses(&mut self) -> Result<bool> {
        let ranking = self.screen_bypasses()?;
        let grouped_count = ranking.partition_point(|(effect, _)| *effect <= MAX_GROUPED_EFFECT);
        let candidates: Vec<_> = ranking.iter().map(|(_, candidate)| *candidate).collect();
        let (grouped, single) = candidates.split_at(grouped_count);
        let mut has_changed = false;
        for group in grouped.chunks(MAX_GROUP_SIZE).chain(single.chunks(1)) {
            has_changed |= self.try_bypass_group(group)?;
        }
        Ok(has_changed)
    }

    /// Returns the bypasses that pass a screening on one seed with the magnitudes of their effects,
    /// smallest first.
    fn screen_bypasses(&mut self) -> Result<Vec<(f64, BypassCandidate)>> {
        let mut candidates = Vec::new();
        for statement_index in self.list_editable_calls(&self.current) {
            for (replacement_index, edit) in list_edits(&self.current, statement_index).enumerate()
            {
                let candidate = BypassCandidate {
                    statement_index,
                    replacement_index,
                };
                candidates.extend(edit.map(|edit| (candidate, edit.program)));
            }
        }
        let test = &mut self.test;
        let Some(current_fitness) =
            compute_fitness(&test.evaluate_program(&self.current)?.samples_by_seed[0])
        else {
            return Ok(Vec::new());
        };
        let programs = candidates.iter().map(|(_, program)| program);
        let evaluations = test
            .runner
            .evaluate_programs(programs, test.tasks, &test.seeds[..1])?;
        let mut ranking: Vec<_> = std::iter::zip(evaluations, candidates)
            .filter_map(|(evaluation, (candidate, _))| {
                let delta = evaluation.compute_fitness()? - current_fitness;
                (delta < MAX_SCREENING_LOSS).then_some((delta.abs(), candidate))
            })
            .collect();
        ranking.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        Ok(ranking)
    }

    /// Tests `candidates` as one change, and each half of them if that fails.
    fn try_bypass_group(&mut self, candidates: &[BypassCandidate]) -> Result<bool> {
        let mut edits: Vec<Edit> = Vec::new();
        for candidate in candidates {
            let previous = edits.last().map_or(&self.current, |edit| &edit.program);
            edits.extend(candidate.create_edit(previous));
        }
        if self.try_edits(edits)? {
            return Ok(true);
        }
        if candidates.len() == 1 {
            return Ok(false);
        }
        let (first_half, second_half) = candidates.split_at(candidates.len() / 2);
        Ok(self.try_bypass_group(first_half)? | self.try_bypass_group(second_half)?)
    }
}

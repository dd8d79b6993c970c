//! The results that a run has stored.

use crate::execution::EvaluatorFailure;
use crate::stages::changes::StartDifference;
use crate::stages::funnel::{FunnelEntry, FunnelResult};
use crate::stages::search::SearchResult;
use crate::stages::simplify::SimplifyResult;
use crate::stages::validate::ValidationResult;
use crate::statistics::ScoredProgram;
use serde::{Deserialize, Serialize};

/// The program that `discover` validates.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Winner {
    /// The program, with its fitness on fresh seeds of the proxy tasks.
    #[serde(flatten)]
    pub scored: ScoredProgram,
    /// If this is false, it comes from the funnel's nearest miss.
    #[serde(rename = "survived_funnel")]
    pub has_survived_funnel: bool,
}

/// The result of each stage that has finished.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct RunResults {
    /// The search, or the selection of a merged run.
    pub search: Option<SearchResult>,
    /// The funnel of `discover`.
    pub funnel: Option<FunnelResult>,
    /// The simplification of `discover`.
    pub simplify: Option<SimplifyResult>,
    /// The program that `discover` validates.
    pub best: Option<Winner>,
    /// The best program as a difference from its start.
    pub from_start: Option<StartDifference>,
    /// The validation.
    pub validation: Option<ValidationResult>,
    /// The latest `funnel` command, which leaves the stages of `discover` unchanged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub separate_funnel: Option<FunnelResult>,
    /// The failures of a user's evaluators, in all stages.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub failures: Vec<EvaluatorFailure>,
}

impl RunResults {
    /// Returns the best program of the latest stage that selected one.
    pub fn get_best_program(&self) -> Option<&ScoredProgram> {
        let winner = self.best.as_ref().map(|winner| &winner.scored);
        let search_best = self.search.as_ref().map(|search| &search.scores.best);
        winner.or(self.get_funnel_best()).or(search_best)
    }

    /// Returns the best survivor of the latest funnel that has one.
    pub fn get_funnel_best(&self) -> Option<&ScoredProgram> {
        self.iter_funnels().find_map(|funnel| funnel.best.as_ref())
    }

    /// Iterates over the funnels, latest first.
    pub fn iter_funnels(&self) -> impl Iterator<Item = &FunnelResult> {
        self.separate_funnel.iter().chain(&self.funnel)
    }

    fn iter_funnel_entries(&self) -> impl Iterator<Item = &FunnelEntry> {
        self.iter_funnels()
            .flat_map(|funnel| &funnel.stages)
            .flat_map(|stage| &stage.entries)
    }

    /// Returns every program that a report shows with its hash.
    pub(super) fn list_scored_programs(&self) -> Vec<&ScoredProgram> {
        let mut programs = Vec::new();
        if let Some(SearchResult { scores, .. }) = &self.search {
            programs.extend([&scores.best, &scores.tuned_adamw, &scores.start]);
            for entry in &scores.frontier {
                programs.extend([&entry.best, &entry.retuned, &entry.baseline]);
            }
            if let Some(retuned) = &scores.retuned {
                programs.extend([&retuned.best, &retuned.adamw, &retuned.start]);
            }
        }
        programs.extend(self.iter_funnel_entries().map(|entry| &entry.tuned));
        programs.extend(self.best.as_ref().map(|winner| &winner.scored));
        programs
    }

    /// If a later stage made the program with `hash`, returns the hash of the search's program that
    /// it was made from.
    pub(super) fn find_origin_hash(&self, hash: &str) -> Option<&str> {
        let is_winner = self
            .best
            .as_ref()
            .is_some_and(|winner| winner.scored.hash == hash);
        let entry = if is_winner {
            self.funnel.as_ref()?.stages.last()?.entries.first()
        } else {
            self.iter_funnel_entries()
                .find(|entry| entry.tuned.hash == hash)
        };
        Some(&entry?.origin_hash)
    }
}

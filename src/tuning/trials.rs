//! The trials of one tuning: it asks for each different point once, within the budget.

use super::coroutine::Channel;
use super::hyperparameters::Hyperparameters;
use crate::statistics::Rank;
use dsl::{Graph, ProgramHash};
use std::collections::HashMap;

pub(super) struct TrialRequest {
    pub points: Vec<Hyperparameters>,
    /// Points that later requests may have, the most likely first.
    pub likely_points: Vec<Hyperparameters>,
}

impl TrialRequest {
    pub fn new(points: Vec<Hyperparameters>) -> TrialRequest {
        TrialRequest {
            points,
            likely_points: Vec::new(),
        }
    }
}

pub(super) type TrialChannel = Channel<TrialRequest, Vec<Rank>>;

pub(super) struct FinishedTrial {
    pub point: Hyperparameters,
    pub rank: Rank,
}

pub(super) struct TrialLog {
    channel: TrialChannel,
    max_trial_count: usize,
    trial_indices: HashMap<ProgramHash, usize>,
    pub trials: Vec<FinishedTrial>,
}

impl TrialLog {
    pub fn new(channel: TrialChannel, max_trial_count: usize) -> TrialLog {
        TrialLog {
            channel,
            max_trial_count,
            trial_indices: HashMap::new(),
            trials: Vec::new(),
        }
    }

    pub fn count_remaining_trials(&self) -> usize {
        self.max_trial_count - self.trials.len()
    }

    /// Returns the index of the first trial with the best rank.
    pub fn find_best_index(&self) -> Option<usize> {
        (0..self.trials.len()).min_by(|&a, &b| self.trials[a].rank.total_cmp(&self.trials[b].rank))
    }

    /// Returns the index of each point's trial, up to the first that the budget does not allow.
    pub async fn evaluate_points(&mut self, request: TrialRequest) -> Vec<usize> {
        let TrialRequest {
            points,
            mut likely_points,
        } = request;
        let mut indices = Vec::new();
        let mut new_points = Vec::new();
        for point in points {
            let hash = Graph::new(&point.program).hash();
            if !self.trial_indices.contains_key(&hash) {
                if new_points.len() == self.count_remaining_trials() {
                    break;
                }
                self.trial_indices
                    .insert(hash, self.trials.len() + new_points.len());
                new_points.push(point);
            }
            indices.push(self.trial_indices[&hash]);
        }
        if !new_points.is_empty() {
            likely_points.truncate(self.count_remaining_trials() - new_points.len());
            let request = TrialRequest {
                points: new_points.clone(),
                likely_points,
            };
            let ranks = self.channel.send_request(request).await;
            let trials = std::iter::zip(new_points, ranks)
                .map(|(point, rank)| FinishedTrial { point, rank });
            self.trials.extend(trials);
        }
        indices
    }
}

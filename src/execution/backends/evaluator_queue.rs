//! The queue from which a user's evaluator asks for trials, and to which it tells their losses.

use crate::error::{Error, Result};
use crate::execution::executor::{EvaluatorFailure, JobCallback, WakeCallback};
use crate::execution::job::{Job, JobStep};
use crate::program_text::get_builtin;
use dsl::Program;
use dsl::transform::prune;
use proxy_tasks::spec::TaskSpec;
use proxy_tasks::training::Outcome;
use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard};

/// After a failure the evaluator is given these in turn. If one succeeds, the candidate was at fault.
const HEALTH_CHECK_PROGRAMS: [&str; 3] = ["adamw", "sgd", "lion"];
/// After this many failed health checks in a row, the evaluator is at fault.
const MAX_HEALTH_CHECK_COUNT: usize = 9;
/// Candidates often give NaN, so that starts a health check only after this many in a row.
const MAX_CONSECUTIVE_NAN_COUNT: usize = 8;

/// One training run for an evaluator.
pub struct Trial {
    /// Identifies the trial to [`EvaluatorQueue::tell`].
    pub id: u64,
    /// The optimizer, without dead lines.
    pub program: Program,
    /// The evaluator's name, the horizon, the schedule and the split to score on.
    pub task: TaskSpec,
    /// The seed of the initial weights and the batches. It has 31 bits, so any library accepts it.
    pub seed: u32,
}

struct HealthCheck {
    /// The error of the candidate's trial.
    candidate_error: String,
    failure_count: usize,
}

struct PendingJob {
    job: Job,
    callback: JobCallback,
    outcomes: Vec<Outcome>,
    health_check: Option<HealthCheck>,
}

impl PendingJob {
    fn get_current_step(&self) -> &JobStep {
        &self.job.steps[self.outcomes.len()]
    }
}

#[derive(Default)]
struct QueueState {
    queued: VecDeque<PendingJob>,
    /// By trial identifier, the jobs that wait for `tell`.
    asked: HashMap<u64, PendingJob>,
    next_trial_id: u64,
    /// By task name, the NaN losses since the last success. No entry before the first success.
    consecutive_nan_counts: HashMap<String, usize>,
    failures: Vec<EvaluatorFailure>,
    /// Once set, every job ends with this error.
    closing_error: Option<Error>,
}

/// Connects jobs to the user's evaluators through ask/tell. The default has no evaluator.
#[derive(Default)]
pub struct EvaluatorQueue {
    /// One task for each evaluator.
    evaluator_tasks: Vec<TaskSpec>,
    state: Mutex<QueueState>,
    wake: Option<WakeCallback>,
}

impl EvaluatorQueue {
    /// Creates a queue for `evaluator_tasks`, which calls `wake` when a trial becomes available.
    pub fn new(evaluator_tasks: Vec<TaskSpec>, wake: WakeCallback) -> EvaluatorQueue {
        EvaluatorQueue {
            evaluator_tasks,
            state: Mutex::default(),
            wake: Some(wake),
        }
    }

    fn lock_state(&self) -> MutexGuard<'_, QueueState> {
        self.state.lock().expect("the lock is not poisoned")
    }

    /// Returns the next trial, if any. Any number may be outstanding, and be told in any order.
    pub fn ask(&self) -> Option<Trial> {
        let mut state = self.lock_state();
        let pending = state.queued.pop_front()?;
        let program = match &pending.health_check {
            Some(check) => get_builtin(
                HEALTH_CHECK_PROGRAMS[check.failure_count % HEALTH_CHECK_PROGRAMS.len()],
            ),
            None => pending.job.get_scaled_program(pending.outcomes.len()),
        };
        let step = pending.get_current_step();
        let trial = Trial {
            id: state.next_trial_id,
            program: prune(&program),
            task: step.task.spec.clone(),
            seed: step.seed as u32 & (u32::MAX >> 1),
        };
        state.next_trial_id += 1;
        state.asked.insert(trial.id, pending);
        Some(trial)
    }

    /// Records the loss of the trial `trial_id`, or the message of the error that it raised.
    pub fn tell(&self, trial_id: u64, result: std::result::Result<f64, String>) -> Result<()> {
        let mut state = self.lock_state();
        let Some(mut pending) = state.asked.remove(&trial_id) else {
            if state.closing_error.is_some() {
                return Ok(());
            }
            return Err(Error::invalid_input(
                "this trial has been told already; tell each trial once",
            ));
        };
        if let Err(error) = state.record_result(&mut pending, result) {
            state.queued.push_front(pending);
            drop(state);
            self.close(error);
        } else if pending.job.is_finished(&pending.outcomes) {
            drop(state);
            (pending.callback)(Ok(pending.outcomes));
        } else {
            state.queued.push_front(pending);
            self.wake.iter().for_each(|wake| wake());
        }
        Ok(())
    }

    /// Ends all current and future jobs with `error`, unless the queue is already closed.
    pub fn close(&self, error: Error) {
        let mut state = self.lock_state();
        let error = state.closing_error.get_or_insert(error).clone();
        let queued = std::mem::take(&mut state.queued);
        let asked = std::mem::take(&mut state.asked);
        drop(state);
        for pending in queued.into_iter().chain(asked.into_values()) {
            (pending.callback)(Err(error.clone()));
        }
    }

    /// Returns the failures so far.
    pub fn list_failures(&self) -> Vec<EvaluatorFailure> {
        self.lock_state().failures.clone()
    }

    pub(super) fn submit_job(&self, job: Job, callback: JobCallback) {
        if let Err(error) = self.check_evaluators(&job) {
            return callback(Err(error));
        }
        let mut state = self.lock_state();
        if let Some(error) = state.closing_error.clone() {
            drop(state);
            return callback(Err(error));
        }
        state.queued.push_back(PendingJob {
            job,
            callback,
            outcomes: Vec::new(),
            health_check: None,
        });
        if let Some(wake) = &self.wake {
            wake();
        }
    }

    fn check_evaluators(&self, job: &Job) -> Result<()> {
        for task in job.steps.iter().map(|step| &step.task.spec) {
            let matches = |known: &TaskSpec| known.name == task.name && known.model == task.model;
            proxy_tasks::require!(
                self.evaluator_tasks.iter().any(matches),
                "the task `{}` is scored by your own code; in Python, pass an evaluator of that \
                 name, {} `steps`, as `evaluator=`",
                task.name,
                if task.follows_schedule() {
                    "with"
                } else {
                    "without"
                }
            );
        }
        Ok(())
    }
}

impl QueueState {
    /// Advances `pending`. Returns an error if the evaluator has failed all health checks.
    fn record_result(
        &mut self,
        pending: &mut PendingJob,
        result: std::result::Result<f64, String>,
    ) -> Result<()> {
        let TaskSpec {
            name, step_count, ..
        } = pending.get_current_step().task.spec.clone();
        let is_expected_nan = result.as_ref().is_ok_and(|loss| !loss.is_finite())
            && self
                .consecutive_nan_counts
                .get(&name)
                .is_some_and(|&count| count < MAX_CONSECUTIVE_NAN_COUNT);
        match (result.and_then(check_loss), pending.health_check.take()) {
            (Ok(loss), None) => {
                self.consecutive_nan_counts.insert(name, 0);
                pending.outcomes.push(Outcome::from_loss(loss, step_count));
            }
            (Ok(_), Some(check)) => {
                self.consecutive_nan_counts.insert(name, 0);
                self.record_divergence(pending, check.candidate_error);
            }
            (Err(message), None) if is_expected_nan => {
                *self.consecutive_nan_counts.entry(name).or_default() += 1;
                self.record_divergence(pending, message);
            }
            (Err(candidate_error), None) => {
                pending.health_check = Some(HealthCheck {
                    candidate_error,
                    failure_count: 0,
                });
            }
            (Err(message), Some(mut check)) => {
                check.failure_count += 1;
                if check.failure_count == MAX_HEALTH_CHECK_COUNT {
                    return Err(Error::Evaluator(format!(
                        "evaluator `{name}` failed {MAX_HEALTH_CHECK_COUNT} consecutive health \
                         checks ({}); last error:\n{message}",
                        HEALTH_CHECK_PROGRAMS.join(", ")
                    )));
                }
                pending.health_check = Some(check);
            }
        }
        Ok(())
    }

    fn record_divergence(&mut self, pending: &mut PendingJob, message: String) {
        let failure = EvaluatorFailure {
            task: pending.get_current_step().task.spec.name.clone(),
            cause: message.trim_end().lines().last().unwrap_or_default().into(),
            count: 1,
            message,
            source: prune(&pending.job.program).to_string(),
        };
        failure.merge_into(&mut self.failures);
        pending.outcomes.push(Outcome::from_divergence(0));
    }
}

fn check_loss(loss: f64) -> std::result::Result<f64, String> {
    if !loss.is_finite() {
        return Err(format!("the loss is {loss}"));
    }
    if loss < 0.0 {
        return Err(
            "the loss is negative, and fitness is its log; return a loss such as 1 - accuracy"
                .into(),
        );
    }
    Ok(loss)
}

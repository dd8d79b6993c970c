//! A discrete-event simulation of a search on a cluster. It uses the real batching, round sizes and
//! limit on pending jobs, with recorded job times in place of training.

use optforge::evolution::{
    EvolutionConfig, SCREENING_SEED_COUNT, compute_max_pending_job_count, compute_round_size,
};
use optforge::execution::backends::RemoteJobQueue;
use optforge::execution::{Executor, Job};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::Duration;

const SIMULATED_TIME: Duration = Duration::from_hours(8);
/// The one-way latency between the driver and a worker.
const NETWORK_LATENCY: Duration = Duration::from_millis(2);

const TUNING_BATCH_SIZE: usize = 4;

/// A job, and the CPU time that it took.
#[derive(Clone)]
pub struct TimedJob {
    pub job: Job,
    pub duration: Duration,
}

/// A cluster, and the measured costs of a search on it.
pub struct ClusterSimulation {
    pub core_count: usize,
    /// The number of tasks in the search's suite.
    pub task_count: usize,
    /// Jobs that train a child on one task after another.
    pub racing_jobs: Vec<TimedJob>,
    /// Jobs of one training run, as the reevaluation at the end of a round submits them.
    pub reevaluation_jobs: Vec<TimedJob>,
    /// The driver's time for each racing job.
    pub proposal_time: Duration,
    /// The dispatcher's time for each batch.
    pub dispatch_time: Duration,
}

/// A part of a round, which starts when the previous part has all its results.
struct Phase<'a> {
    /// The phase submits these cyclically.
    recorded_jobs: &'a [TimedJob],
    job_count: usize,
    max_pending_job_count: usize,
    /// The driver's time for each job.
    proposal_time: Duration,
}

#[derive(Default)]
struct TimeUsage {
    wall_time: Duration,
    /// The time that cores spend on jobs, summed over all cores.
    busy_time: Duration,
}

impl TimeUsage {
    fn add_repeated(&mut self, other: &TimeUsage, repeat_count: u32) {
        self.wall_time += other.wall_time * repeat_count;
        self.busy_time += other.busy_time * repeat_count;
    }
}

/// The response to a batch. Responses are ordered by their arrival at the driver.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct PendingResponse {
    arrival_time: Duration,
    batch_id: u64,
    first_job_index: usize,
    job_count: usize,
}

impl ClusterSimulation {
    /// Returns the fraction of the cores' time that goes to jobs during `SIMULATED_TIME`.
    pub fn estimate_utilization(&self, config: &EvolutionConfig) -> f64 {
        let mut total = TimeUsage::default();
        let mut round_index = 0;
        let mut applied_job_count = 0;
        while total.wall_time < SIMULATED_TIME {
            let size =
                compute_round_size(config, round_index).expect("the configuration has rounds");
            let racing_phase = Phase {
                recorded_jobs: &self.racing_jobs,
                job_count: size.job_count as usize,
                max_pending_job_count: compute_max_pending_job_count(config, applied_job_count),
                proposal_time: self.proposal_time,
            };
            let create_reevaluation_phase = |program_count: usize, seed_count: usize| Phase {
                recorded_jobs: &self.reevaluation_jobs,
                job_count: program_count * seed_count * config.island_count * self.task_count,
                max_pending_job_count: usize::MAX,
                proposal_time: self.proposal_time / 4,
            };
            let mut round = TimeUsage::default();
            let tuning_batch_count = config.retuning_trial_count.div_ceil(TUNING_BATCH_SIZE);
            let tuning_phases =
                (0..tuning_batch_count).map(|_| create_reevaluation_phase(TUNING_BATCH_SIZE, 1));
            let phases = [
                racing_phase,
                create_reevaluation_phase(size.elite_count, SCREENING_SEED_COUNT),
                create_reevaluation_phase(
                    size.elite_count.div_ceil(3),
                    size.seed_count - SCREENING_SEED_COUNT,
                ),
                create_reevaluation_phase(config.pruning_trial_count, 1),
                // The pruned program, the retuned one, and the best three on the larger tasks.
                create_reevaluation_phase(1, size.seed_count),
                create_reevaluation_phase(1, size.seed_count),
                create_reevaluation_phase(3, size.seed_count / 2),
            ];
            for phase in phases.into_iter().chain(tuning_phases) {
                round.add_repeated(&self.simulate_phase(&phase), 1);
            }
            // Rounds grow slowly, so round `n` is extrapolated to the next `n` rounds.
            let remaining_round_count = (SIMULATED_TIME - total.wall_time)
                .div_duration_f64(round.wall_time)
                .ceil();
            let repeat_count = (round_index as u32).clamp(1, remaining_round_count as u32);
            total.add_repeated(&round, repeat_count);
            round_index += u64::from(repeat_count);
            applied_job_count += size.job_count * u64::from(repeat_count);
        }
        total.busy_time.div_duration_f64(total.wall_time) / self.core_count as f64
    }

    /// Simulates `phase` from the proposal of its first job to the result of its last.
    fn simulate_phase(&self, phase: &Phase) -> TimeUsage {
        let get_job = |index: usize| &phase.recorded_jobs[index % phase.recorded_jobs.len()];
        let queue = RemoteJobQueue::new(Arc::new(|| ()));
        let mut responses = BinaryHeap::<Reverse<PendingResponse>>::new();
        let mut has_result = vec![false; phase.job_count];
        let mut busy_time = Duration::ZERO;
        let mut current_time = Duration::ZERO;
        // The times from which the driver, the dispatcher and each core are idle.
        let mut driver_idle_time = Duration::ZERO;
        let mut dispatcher_idle_time = Duration::ZERO;
        let mut core_idle_times = BinaryHeap::from(vec![Reverse(Duration::ZERO); self.core_count]);
        let mut proposed_count = 0;
        let mut sent_count = 0;
        let mut applied_count = 0;
        while applied_count < phase.job_count {
            let can_propose = proposed_count < phase.job_count
                && proposed_count - applied_count < phase.max_pending_job_count;
            let proposal_end_time = driver_idle_time + phase.proposal_time;
            let is_proposal_next = can_propose
                && responses
                    .peek()
                    .is_none_or(|Reverse(response)| proposal_end_time <= response.arrival_time);
            if is_proposal_next {
                queue.submit_job(get_job(proposed_count).job.clone(), Box::new(drop));
                proposed_count += 1;
                driver_idle_time = proposal_end_time;
                current_time = proposal_end_time;
            } else {
                let Reverse(response) = responses.pop().expect("a batch is pending");
                // The callbacks ignore their results, so an error frees the batch's capacity too.
                queue.complete_batch(response.batch_id, Err(String::new()));
                has_result[response.first_job_index..][..response.job_count].fill(true);
                applied_count += has_result[applied_count..]
                    .iter()
                    .take_while(|&&flag| flag)
                    .count();
                current_time = response.arrival_time;
                if !can_propose {
                    driver_idle_time = driver_idle_time.max(current_time);
                }
            }
            while let Some(batch) = queue.take_batch(self.core_count) {
                let job_indices = sent_count..sent_count + batch.job_count;
                let duration: Duration = job_indices.map(|index| get_job(index).duration).sum();
                dispatcher_idle_time = dispatcher_idle_time.max(current_time) + self.dispatch_time;
                let Reverse(core_idle_time) = core_idle_times.pop().expect("the cluster has cores");
                let end_time =
                    core_idle_time.max(dispatcher_idle_time + NETWORK_LATENCY) + duration;
                core_idle_times.push(Reverse(end_time));
                responses.push(Reverse(PendingResponse {
                    arrival_time: end_time + NETWORK_LATENCY,
                    batch_id: batch.id,
                    first_job_index: sent_count,
                    job_count: batch.job_count,
                }));
                sent_count += batch.job_count;
                busy_time += duration;
            }
        }
        TimeUsage {
            wall_time: current_time,
            busy_time,
        }
    }
}

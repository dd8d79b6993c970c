//! Limits concurrent jobs to the memory that this process can use.
//!
//! A failed allocation aborts the process, and overcommitted memory gets it killed, so the limit is
//! checked against an estimate before a job allocates.

use crate::error::{Error, Result};
use crate::execution::job::Job;
use dsl::{Graph, Layout};
use proxy_tasks::training::Task;
use std::sync::{Arc, Condvar, Mutex, OnceLock};
use sysinfo::{ProcessesToUpdate, System};

/// Jobs on tasks with fewer operations in a step are too small to account for.
const MIN_ACCOUNTED_STEP_FLOPS: f64 = 1e7;
const MIN_ACCOUNTED_SQUARE_SIDE: usize = 512;

/// Returns the free memory, within the limit of this process's control group, if it can be read.
fn measure_available_bytes() -> Option<u64> {
    let mut system = System::new().ok()?;
    let process_id = sysinfo::get_current_pid().ok()?;
    system.refresh_memory();
    system.refresh_processes(ProcessesToUpdate::Some(&[process_id]), false);
    let available_bytes = system.available_memory() + system.free_swap();
    // The group's free memory would exclude its page cache, which can be reclaimed.
    Some(match system.process(process_id)?.cgroup_limits() {
        Some(limits) => available_bytes.min(limits.total_memory.saturating_sub(limits.rss)),
        None => available_bytes,
    })
}

/// Square values can be far larger than the model.
fn is_accounted(task: &Task, graph: &Graph) -> bool {
    let is_wide = |layout: &Layout| {
        let mut tensors = layout.tensors().iter();
        tensors.any(|tensor| tensor.row_count.max(tensor.column_count) >= MIN_ACCOUNTED_SQUARE_SIDE)
    };
    (graph.has_square_values() && task.get_layout().is_some_and(is_wide))
        || task.estimate_step_flops(1.0) >= MIN_ACCOUNTED_STEP_FLOPS
}

fn create_memory_error(task: &Task, byte_count: usize) -> Error {
    Error::invalid_input(format!(
        "task `{}` needs about {} MB of memory for {} parameters at a batch size of {}, which is \
         more than this process can allocate; use a smaller model or batch",
        task.spec.name,
        byte_count >> 20,
        task.count_parameters(),
        task.spec.batch_size,
    ))
}

/// Refuses any of `tasks` that does not fit in memory even alone, with `graph` as its optimizer.
pub fn check_memory(tasks: &[Arc<Task>], graph: &Graph) -> Result<()> {
    let limiter = MemoryLimiter::default();
    for task in tasks.iter().filter(|task| is_accounted(task, graph)) {
        let byte_count = task.estimate_memory_bytes(graph);
        if !limiter.can_allocate(byte_count) {
            return Err(create_memory_error(task, byte_count));
        }
    }
    Ok(())
}

/// A semaphore that counts the estimated bytes of running jobs.
#[derive(Default)]
pub(super) struct MemoryLimiter {
    /// Measured before the first job that is accounted for.
    available_bytes: OnceLock<Option<u64>>,
    reserved_bytes: Mutex<usize>,
    released: Condvar,
}

impl MemoryLimiter {
    /// The trial allocation detects a limit on address space. It touches no page.
    fn can_allocate(&self, byte_count: usize) -> bool {
        let available_bytes = self.available_bytes.get_or_init(measure_available_bytes);
        available_bytes.is_none_or(|available| byte_count as u64 <= available)
            && std::hint::black_box(&mut Vec::<u8>::new())
                .try_reserve_exact(byte_count)
                .is_ok()
    }

    /// Calls `run` once `job` fits in memory beside the running jobs.
    pub fn run_when_available<T>(&self, job: &Job, run: impl FnOnce() -> T) -> Result<T> {
        let graph = job.get_graph();
        let estimates = job
            .steps
            .iter()
            .filter(|step| is_accounted(&step.task, graph))
            .map(|step| (&step.task, step.task.estimate_memory_bytes(graph)));
        let Some((task, byte_count)) = estimates.max_by_key(|(_, byte_count)| *byte_count) else {
            return Ok(run());
        };
        let lock = || {
            self.reserved_bytes
                .lock()
                .expect("the lock is not poisoned")
        };
        let mut reserved_bytes = lock();
        while !self.can_allocate(*reserved_bytes + byte_count) {
            if *reserved_bytes == 0 {
                return Err(create_memory_error(task, byte_count));
            }
            reserved_bytes = self
                .released
                .wait(reserved_bytes)
                .expect("the lock is not poisoned");
        }
        *reserved_bytes += byte_count;
        drop(reserved_bytes);
        let result = run();
        *lock() -= byte_count;
        self.released.notify_all();
        Ok(result)
    }
}

//! Tasks that are ready to run, and the native training loop that all models share.

mod footprint;
mod outcome;
mod sampler;
mod task;
mod task_data;
mod trainer;

pub use footprint::{Footprint, measure_footprint};
pub use outcome::{CURVE_POINT_COUNT, Outcome, SHARD_COUNT};
pub use task::{SMALL_SPLIT_SIZE, Task, Workload, prepare_optional_suite, prepare_suite};
pub use task_data::TaskData;
pub use trainer::{ENGINE_VERSION, Trainer, train_task};

//! The PyTorch back end. Python processes train with the exported optimizer, on this machine or on
//! a cluster, and exchange JSON messages with the driver.

mod executor;
mod messages;
mod process;
mod process_pool;
mod request_queue;
mod transport;

pub use executor::TorchExecutor;
pub use messages::WorkerOptions;
pub use process::Interpreter;
pub use process_pool::ProcessPool;
pub use request_queue::RequestQueue;
pub use transport::Transport;

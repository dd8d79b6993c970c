//! The configuration of a whole pipeline: its stages, the overrides that users write, and the
//! defaults that follow from the tasks and the time budget.

mod budget_planner;
mod derived_suites;
mod overrides;
mod pipeline;
mod tiers;
mod time_budget;

pub use budget_planner::{EffortLevel, LaterStage, plan_later_stages};
pub use derived_suites::{create_mlp_suite, derive_proxy_suite};
pub use overrides::{ConfigFile, ConfigOverrides};
pub use pipeline::PipelineConfig;
pub use tiers::Tiers;
pub use time_budget::{StageWorkload, TimeBudget};

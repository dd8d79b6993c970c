//! The configuration of all stages.

use crate::error::Result;
use crate::stages::funnel::FunnelConfig;
use crate::stages::search::{SearchConfig, select_start_programs};
use crate::stages::simplify::SimplifyConfig;
use crate::stages::validate::ValidationConfig;
use proxy_tasks::spec::Suite;

/// The configuration of a search and of the stages after it. It is serialized as
/// [`ConfigOverrides`](super::ConfigOverrides) with every key present.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PipelineConfig {
    /// The search.
    pub search: SearchConfig,
    /// The funnel. `discover` plans one if this is `None`, and likewise the next two.
    pub funnel: Option<FunnelConfig>,
    /// The simplification.
    pub simplify: Option<SimplifyConfig>,
    /// The validation.
    pub validation: Option<ValidationConfig>,
}

impl PipelineConfig {
    /// Checks every stage, without loading data.
    pub fn check(&self) -> Result<()> {
        self.search.check()?;
        self.funnel.iter().try_for_each(FunnelConfig::check)?;
        self.simplify.iter().try_for_each(SimplifyConfig::check)?;
        self.validation
            .iter()
            .try_for_each(ValidationConfig::check)?;
        select_start_programs(&self.search).map(drop)
    }

    /// Returns the suites of all stages, in order.
    pub fn list_suites_mut(&mut self) -> Vec<&mut Suite> {
        self.select_suites_mut(true)
    }

    /// Returns the suites on which the stages after the search compare programs.
    pub fn list_later_suites_mut(&mut self) -> Vec<&mut Suite> {
        self.select_suites_mut(false)
    }

    fn select_suites_mut(&mut self, includes_proxy_suites: bool) -> Vec<&mut Suite> {
        let mut suites = Vec::from_iter(includes_proxy_suites.then_some(&mut self.search.suite));
        if let Some(funnel) = &mut self.funnel {
            suites.extend(funnel.stages.iter_mut().map(|stage| &mut stage.suite));
        }
        suites.extend(
            self.simplify
                .as_mut()
                .map(|simplify| &mut simplify.confirmation_suite),
        );
        if let Some(validation) = &mut self.validation {
            suites.push(&mut validation.suite);
            if includes_proxy_suites {
                suites.extend(validation.proxy_suite.as_mut());
            }
        }
        suites
    }
}

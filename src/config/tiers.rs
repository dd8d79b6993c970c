//! The funnel and held-out suites that follow a proxy suite.

use crate::error::Result;
use crate::execution::estimate_flops;
use crate::program_text::get_builtin;
use crate::stages::search::is_standard_suite;
use proxy_tasks::data::DatasetCache;
use proxy_tasks::spec::{Backend, ModelSource, Suite, Tier};
use proxy_tasks::training::prepare_suite;

/// The built-in proxy suites for which the built-in funnel suites were designed.
const SUITES_WITH_BUILTIN_TIERS: [&str; 3] = ["default", "broad", "standard"];
/// The limit on one run of Muon on each derived quick task: about what the built-in ones take.
const MAX_QUICK_FLOPS: f64 = 1.5e11;

#[derive(Clone, Copy)]
struct Growth {
    width_factor: usize,
    step_factor: u32,
}

const GROWTHS: [Growth; 7] = [
    Growth {
        width_factor: 1,
        step_factor: 2,
    },
    Growth {
        width_factor: 2,
        step_factor: 2,
    },
    Growth {
        width_factor: 2,
        step_factor: 3,
    },
    Growth {
        width_factor: 3,
        step_factor: 4,
    },
    Growth {
        width_factor: 4,
        step_factor: 6,
    },
    Growth {
        width_factor: 4,
        step_factor: 8,
    },
    Growth {
        width_factor: 8,
        step_factor: 8,
    },
];

/// The suites of the stages after a search.
pub struct Tiers {
    /// For the funnel's first stage.
    pub first_funnel: Suite,
    /// For the funnel's second stage.
    pub second_funnel: Suite,
    /// For a validation of the default size.
    pub quick_held_out: Suite,
    /// For a validation with a large budget.
    pub full_held_out: Suite,
}

impl Tiers {
    /// Returns the built-in tiers, unless `proxy` has the user's data or evaluator. Then the later
    /// tiers use those too, and their test split is what is held out.
    pub fn for_search(proxy: &Suite, datasets: &DatasetCache) -> Result<Tiers> {
        if proxy.get_backend() != Backend::Native {
            return Ok(Tiers::from_single_suite(proxy));
        }
        if proxy.has_user_data() {
            return Tiers::derive_from(proxy, datasets);
        }
        let names = if is_standard_suite(proxy) {
            ["funnel-batch", "development-large", "large"]
        } else {
            ["funnel-10x", "funnel-100x", "full"]
        };
        let [first_funnel, second_funnel, full_held_out] = names.map(Suite::get_builtin);
        Ok(Tiers {
            first_funnel,
            second_funnel,
            quick_held_out: Suite::get_builtin("quick"),
            full_held_out,
        })
    }

    /// Returns the tiers for a simplification on its own. On a suite without built-in tiers, it
    /// must preserve the fitness on larger versions of that suite, whatever its data.
    pub fn for_simplification(proxy: &Suite, datasets: &DatasetCache) -> Result<Tiers> {
        if proxy.get_backend() == Backend::Native
            && !SUITES_WITH_BUILTIN_TIERS.contains(&proxy.name.as_str())
        {
            return Tiers::derive_from(proxy, datasets);
        }
        Tiers::for_search(proxy, datasets)
    }

    /// Iterates over the suites of all tiers.
    pub fn list_suites_mut(&mut self) -> impl Iterator<Item = &mut Suite> {
        [
            &mut self.first_funnel,
            &mut self.second_funnel,
            &mut self.quick_held_out,
            &mut self.full_held_out,
        ]
        .into_iter()
    }

    /// Uses the tasks of `suite` for every tier. Of a ladder, only validation gets all rungs.
    pub fn from_single_suite(suite: &Suite) -> Tiers {
        let held_out = Suite {
            tier: Tier::HeldOut,
            ..suite.clone()
        };
        let mut funnel = suite.clone();
        if suite.is_ladder {
            funnel.tasks.truncate(1);
        }
        Tiers {
            first_funnel: funnel.clone(),
            second_funnel: funnel,
            quick_held_out: held_out.clone(),
            full_held_out: held_out,
        }
    }

    /// Enlarges the tasks of `proxy`. They grow less if the data has many features, so that a
    /// default run still takes minutes.
    pub fn derive_from(proxy: &Suite, datasets: &DatasetCache) -> Result<Tiers> {
        let muon = get_builtin("muon");
        let mut quick_index = 3;
        while quick_index > 1 {
            let tasks = prepare_suite(
                &enlarge_suite(proxy, Tier::HeldOut, GROWTHS[quick_index]),
                datasets,
            )?;
            if estimate_flops(&muon, &tasks) <= MAX_QUICK_FLOPS {
                break;
            }
            quick_index -= 1;
        }
        Ok(Tiers {
            first_funnel: enlarge_suite(proxy, Tier::Funnel, GROWTHS[quick_index - 1]),
            second_funnel: enlarge_suite(proxy, Tier::Funnel, GROWTHS[quick_index + 2]),
            quick_held_out: enlarge_suite(proxy, Tier::HeldOut, GROWTHS[quick_index]),
            full_held_out: enlarge_suite(proxy, Tier::HeldOut, GROWTHS[quick_index + 3]),
        })
    }
}

fn enlarge_suite(suite: &Suite, tier: Tier, growth: Growth) -> Suite {
    let Growth {
        width_factor,
        step_factor,
    } = growth;
    let mut enlarged = suite.clone();
    enlarged.name = format!(
        "{} ({width_factor}x as wide, {step_factor}x as long)",
        suite.name
    );
    enlarged.tier = tier;
    for task in &mut enlarged.tasks {
        if let ModelSource::Builtin(model) = &mut task.model {
            *model = model.with_width_factor(width_factor);
        }
        task.batch_size += task.batch_size / 2;
        task.step_count = task.step_count.saturating_mul(step_factor);
        if tier == Tier::HeldOut {
            task.train_example_count = None;
            task.max_scored_example_count = task.max_scored_example_count.saturating_mul(4);
        }
    }
    enlarged
}

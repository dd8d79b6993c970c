//! The keys of a configuration file, and the field of the configuration that each one sets.

use super::pipeline::PipelineConfig;
use crate::error::{Error, Result};
use crate::evolution::Method;
use crate::stages::funnel::FunnelConfig;
use crate::stages::search::{Budget, StartPrograms};
use crate::stages::simplify::SimplifyConfig;
use crate::stages::validate::ValidationConfig;
use proxy_tasks::files;
use proxy_tasks::spec::Suite;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::path::Path;

/// Serializes `Some(value)` as `value`, so that a key set to `None` differs from an absent key.
mod present {
    use serde::{Deserialize, Deserializer, Serialize, Serializer};

    pub fn serialize<T: Serialize, S: Serializer>(
        value: &Option<T>,
        serializer: S,
    ) -> Result<S::Ok, S::Error> {
        value
            .as_ref()
            .expect("absent keys are skipped")
            .serialize(serializer)
    }

    pub fn deserialize<'de, T: Deserialize<'de>, D: Deserializer<'de>>(
        deserializer: D,
    ) -> Result<Option<T>, D::Error> {
        T::deserialize(deserializer).map(Some)
    }
}

macro_rules! define_overrides {
    ($($key:literal $field:ident: $type:ty => $($path:ident).+,)*) => {
        /// Changes to a [`PipelineConfig`]. A field that is `None` changes nothing.
        ///
        /// This is what a configuration file holds.
        #[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
        #[serde(default, deny_unknown_fields, rename = "Settings")]
        pub struct ConfigOverrides {
            $(
                #[doc = concat!("The key `", $key, "`, which sets `", stringify!($($path).+), "`.")]
                #[serde(rename = $key, with = "present", skip_serializing_if = "Option::is_none")]
                pub $field: Option<$type>,
            )*
        }

        impl ConfigOverrides {
            /// All keys, in the order of a run's `settings.ron`.
            pub const KEYS: &[&str] = &[$($key),*];

            fn assign_fields(self, config: &mut PipelineConfig) {
                $(if let Some(value) = self.$field {
                    config.$($path).+ = value;
                })*
            }
        }

        impl From<PipelineConfig> for ConfigOverrides {
            fn from(config: PipelineConfig) -> ConfigOverrides {
                ConfigOverrides { $($field: Some(config.$($path).+)),* }
            }
        }
    };
}

define_overrides! {
    "seed" seed: u64 => search.evolution.seed,
    "budget" budget: Budget => search.budget,
    "method" method: Method => search.evolution.method,
    "aimed_share" targeted_fraction: f64 => search.evolution.targeted_fraction,
    "compound" allows_compound_mutations: bool => search.evolution.allows_compound_mutations,
    "graft_share" graft_fraction: f64 => search.evolution.graft_fraction,
    "crossover_share" crossover_fraction: f64 => search.evolution.crossover_fraction,
    "start" start: Option<StartPrograms> => search.start,
    "tune_start" tunes_start: bool => search.tunes_start,
    "islands" island_count: usize => search.evolution.island_count,
    "population" population_size: usize => search.evolution.population_size,
    "tournament" tournament_size: usize => search.evolution.tournament_size,
    "window" max_pending_job_count: usize => search.evolution.max_pending_job_count,
    "patience" stagnation_limit: u64 => search.evolution.stagnation_limit,
    "round" first_round_size: Option<u64> => search.evolution.first_round_size,
    "probe" screens_children: bool => search.evolution.screens_children,
    "rescale" rescales_children: bool => search.evolution.rescales_children,
    "race_margin" race_margin: Option<f64> => search.evolution.race_margin,
    "length_penalty" length_penalty: f64 => search.evolution.length_penalty,
    "size_penalty" size_penalty: f64 => search.evolution.size_penalty,
    "larger_tasks" uses_larger_tasks: bool => search.evolution.uses_larger_tasks,
    "pruning_trials" pruning_trial_count: usize => search.evolution.pruning_trial_count,
    "retuning_trials" retuning_trial_count: usize => search.evolution.retuning_trial_count,
    "functions" functions: Vec<String> => search.evolution.functions,
    "without" excluded_functions: Vec<String> => search.evolution.excluded_functions,
    "max_state" max_state_count: usize => search.evolution.max_state_count,
    "max_memory" max_state_bytes: Option<f64> => search.evolution.max_state_bytes,
    "max_cost" max_cost: f32 => search.evolution.max_cost,
    "max_lines" max_line_count: usize => search.evolution.max_line_count,
    "tuning_trials" tuning_trial_count: usize => search.tuning_trial_count,
    "tuning_seeds" tuning_seed_count: usize => search.tuning_seed_count,
    "fresh_seeds" fresh_seed_count: usize => search.fresh_seed_count,
    "proposer_interval" proposer_interval: Option<u64> => search.proposer_interval,
    "suite" suite: Suite => search.suite,
    "funnel" funnel: Option<FunnelConfig> => funnel,
    "simplify" simplify: Option<SimplifyConfig> => simplify,
    "validation" validation: Option<ValidationConfig> => validation,
}

impl ConfigOverrides {
    /// Reads overrides from a JSON object with the keys of a configuration file.
    pub fn from_json(json: serde_json::Value) -> Result<ConfigOverrides> {
        for key in json
            .as_object()
            .into_iter()
            .flat_map(|entries| entries.keys())
        {
            proxy_tasks::require!(
                Self::KEYS.contains(&key.as_str()),
                "settings: unknown key `{key}`; {}",
                dsl::format_suggestion(
                    key,
                    Self::KEYS.iter().copied(),
                    "a run's settings.ron shows all keys"
                )
            );
        }
        serde_path_to_error::deserialize(json).map_err(|error| {
            Error::invalid_input(format!("settings: `{}`: {}", error.path(), error.inner()))
        })
    }

    /// Sets the fields of `config` that have a value here. Relative paths start at `directory`.
    pub fn apply_to(self, config: &mut PipelineConfig, directory: &Path) {
        self.assign_fields(config);
        for suite in config.list_suites_mut() {
            suite.resolve(directory);
        }
    }
}

/// A configuration file that has been read.
pub struct ConfigFile<'a> {
    path: &'a Path,
    overrides: ConfigOverrides,
}

impl ConfigFile<'_> {
    /// Reads the RON file at `path`.
    pub fn read(path: &Path) -> Result<ConfigFile<'_>> {
        let overrides = files::read_ron(path)?;
        Ok(ConfigFile { path, overrides })
    }

    /// Applies the file to `config`, and checks the result.
    pub fn apply_to(&self, config: &mut PipelineConfig) -> Result<()> {
        let path = self.path;
        (self.overrides.clone()).apply_to(config, path.parent().unwrap_or(path));
        config
            .check()
            .map_err(|error| error.with_location(path.display()))
    }
}

impl PipelineConfig {
    /// Formats the configuration as a file that [`ConfigFile::read`] reads.
    pub fn format_ron(&self) -> String {
        ConfigOverrides::from(self.clone()).format_ron()
    }
}

impl ConfigOverrides {
    /// Formats the keys that have a value as a configuration file.
    pub fn format_ron(&self) -> String {
        let style = ron::ser::PrettyConfig::default()
            .depth_limit(3)
            .escape_strings(false);
        files::create_ron_options()
            .to_string_pretty(self, style)
            .expect("configurations serialize")
    }
}

impl Serialize for PipelineConfig {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        ConfigOverrides::from(self.clone()).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for PipelineConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let mut config = PipelineConfig::default();
        // A stored configuration has every key of its version, so a method without a key was absent.
        let evolution = &mut config.search.evolution;
        evolution.size_penalty = 0.0;
        evolution.uses_larger_tasks = false;
        evolution.pruning_trial_count = 0;
        evolution.retuning_trial_count = 0;
        ConfigOverrides::deserialize(deserializer)?.assign_fields(&mut config);
        Ok(config)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn stored_configuration_gets_no_method_that_it_does_not_name() {
        let config: PipelineConfig = serde_json::from_str(r#"{"pruning_trials": 3}"#).unwrap();
        let evolution = config.search.evolution;
        assert_eq!(
            [
                evolution.pruning_trial_count,
                evolution.retuning_trial_count
            ],
            [3, 0]
        );
        assert_eq!(evolution.size_penalty, 0.0);
        assert!(!evolution.uses_larger_tasks);
    }

    #[test]
    fn key_set_to_none_differs_from_an_absent_key() {
        let from_ron: ConfigOverrides =
            files::parse_ron("(round: None, race_margin: 0.5)", "test").unwrap();
        let from_json =
            ConfigOverrides::from_json(serde_json::json!({"round": null, "race_margin": 0.5}))
                .unwrap();
        assert_eq!(from_ron, from_json);
        let mut expected = PipelineConfig::default();
        expected.search.evolution.first_round_size = None;
        expected.search.evolution.race_margin = Some(0.5);
        let mut config = PipelineConfig::default();
        from_ron.apply_to(&mut config, Path::new("."));
        assert_eq!(config, expected);
        assert_eq!(
            files::parse_ron::<PipelineConfig>(&config.format_ron(), "test").unwrap(),
            config
        );
    }
}

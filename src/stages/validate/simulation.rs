//! Runs the sequential rule on random differences whose true mean is known.

use super::allocation::{
    Allocation, Budget, ComparisonState, SampleCost, SampleSize, StoppingRule,
};
use super::config::ValidationConfig;
use super::curve::{CurvePoint, LossCurve};
use super::difference::{TaskDifference, estimate_difference};
use super::speedup::Speedup;
use super::verdict::{MARGIN, Verdict, compute_verdict};
use crate::statistics::{CONFIDENCE, Interval, compute_mean};
use proxy_tasks::rng::create_rng;
use rand::RngExt;
use rand_distr::{Exp1, StandardNormal};

const SEED_COUNT: usize = 6;
const SIMULATION_COUNT: u64 = 1000;

/// The standard deviations of one program's log loss on one task.
#[derive(Clone, Copy)]
struct Noise {
    tuning: f64,
    seed: f64,
}

/// About what Muon has on the suite `quick`.
const UNEVEN_TASKS: [Noise; 4] = [
    Noise {
        tuning: 0.008,
        seed: 0.04,
    },
    Noise {
        tuning: 0.013,
        seed: 0.06,
    },
    Noise {
        tuning: 0.009,
        seed: 0.015,
    },
    Noise {
        tuning: 0.008,
        seed: 0.0035,
    },
];
/// The costs at the default size, in training runs.
const COST: SampleCost = SampleCost {
    tuning: 24.0,
    seed_block: SEED_COUNT as f64,
};

fn create_default_budget(tasks: &[Noise]) -> StoppingRule {
    let config = ValidationConfig::default();
    let replicate_count = tasks.len() * config.extra_tuning_count;
    StoppingRule::Budget(
        config.create_budget(replicate_count as f64 * (COST.tuning + COST.seed_block)),
    )
}

/// Compares a candidate with baselines from which it differs by `truths`. Returns the intervals,
/// and the sizes of each baseline. A tuning's error is exponential, as a regret is.
fn simulate_validation(
    tasks: &[Noise],
    truths: &[f64],
    rule: StoppingRule,
    seed: u64,
) -> Vec<(Interval, Vec<SampleSize>)> {
    let draw_losses = |entry_index: usize, task_index: usize, tuning_index: usize| {
        let keys = [entry_index, task_index, tuning_index].map(|index| index as u64);
        let mut rng = create_rng("simulation", &[&[seed][..], &keys].concat());
        let noise = tasks[task_index];
        let regret = noise.tuning * rng.sample::<f64, _>(Exp1);
        std::iter::repeat_with(move || regret + noise.seed * rng.sample::<f64, _>(StandardNormal))
    };
    let mut allocation =
        Allocation::new(vec![vec![COST; tasks.len()]; 1 + truths.len()], 1, 16, rule);
    loop {
        let sizes = &allocation.sizes;
        let create_state = |(entry_index, truth): (usize, &f64)| {
            let subtract_task = |task_index: usize| {
                let size = sizes[0][task_index].intersect(sizes[entry_index][task_index]);
                let subtract_replicate = |index| {
                    let [own, other] =
                        [0, entry_index].map(|entry| draw_losses(entry, task_index, index));
                    let differences = own.zip(other).map(|(own, other)| truth + own - other);
                    differences.take(size.block_count * SEED_COUNT).collect()
                };
                TaskDifference {
                    by_replicate: (0..size.tuning_count).map(subtract_replicate).collect(),
                    shard_effects: Default::default(),
                }
            };
            ComparisonState {
                entry_indices: [0, entry_index],
                differences: (0..tasks.len()).map(subtract_task).collect(),
                is_headline: entry_index == 1,
                is_primary: entry_index == 1,
            }
        };
        let states: Vec<ComparisonState> = (1..).zip(truths).map(create_state).collect();
        if allocation.plan_round(&states) == 0.0 {
            let intervals = (states.iter())
                .map(|state| estimate_difference(&state.differences).compute_interval(CONFIDENCE));
            return intervals
                .zip(allocation.sizes.into_iter().skip(1))
                .collect();
        }
    }
}

fn compute_fraction(mut is_counted: impl FnMut(u64) -> bool) -> f64 {
    (0..SIMULATION_COUNT)
        .filter(|&seed| is_counted(seed))
        .count() as f64
        / SIMULATION_COUNT as f64
}

#[test]
fn intervals_cover_the_truth_after_sequential_stopping() {
    let cases: [(&str, &[Noise]); 5] = [
        ("uneven tasks", &UNEVEN_TASKS),
        ("one task", &UNEVEN_TASKS[..1]),
        (
            "one task, mostly tunings",
            &[Noise {
                tuning: 0.02,
                seed: 0.005,
            }],
        ),
        (
            "only seeds",
            &[Noise {
                tuning: 0.0,
                seed: 0.03,
            }; 4],
        ),
        (
            "mostly tunings",
            &[Noise {
                tuning: 0.02,
                seed: 0.01,
            }; 4],
        ),
    ];
    let mut coverages = Vec::new();
    for (name, tasks) in cases {
        let budget = create_default_budget(tasks);
        for (rule_name, rule) in [("budget", budget), ("radius", StoppingRule::Radius(0.01))] {
            for truth in [0.0, -0.03, -0.1] {
                let coverage = compute_fraction(|seed| {
                    let interval = simulate_validation(tasks, &[truth, -0.25], rule, seed)[0].0;
                    (interval.low..=interval.high).contains(&truth)
                });
                println!("{name}, {rule_name}, {truth}: {coverage}");
                coverages.push(coverage);
            }
        }
    }
    // The standard error of each coverage is 0.007.
    assert!(
        coverages.iter().all(|&coverage| coverage > 0.915),
        "{coverages:?}"
    );
    assert!(
        (0.945..0.97).contains(&compute_mean(&coverages)),
        "{coverages:?}"
    );
}

#[test]
fn requested_precision_is_reached_and_decides_a_gain_of_three_percent() {
    let better_fraction = compute_fraction(|seed| {
        let interval =
            simulate_validation(&UNEVEN_TASKS, &[-0.03], StoppingRule::Radius(0.005), seed)[0].0;
        assert!(interval.compute_radius() <= 0.005);
        compute_verdict(interval) == Verdict::Better
    });
    assert!(better_fraction > 0.9, "{better_fraction}");
}

#[test]
fn default_budget_calls_a_tie_equivalent_and_never_better_or_worse() {
    let equivalent_fraction = compute_fraction(|seed| {
        let interval = simulate_validation(
            &UNEVEN_TASKS,
            &[0.0],
            create_default_budget(&UNEVEN_TASKS),
            seed,
        )[0]
        .0;
        assert!(
            interval.compute_radius().exp_m1() <= 0.015 || interval.compute_radius() >= MARGIN,
            "{interval:?}"
        );
        assert!(
            interval.low < MARGIN && interval.high > -MARGIN,
            "{interval:?}"
        );
        compute_verdict(interval) == Verdict::Equivalent
    });
    println!("equivalent: {equivalent_fraction}");
    assert!(equivalent_fraction > 0.9, "{equivalent_fraction}");
}

#[test]
fn default_budget_calls_a_gain_of_three_percent_better_and_rarely_one_at_the_margin() {
    let rule = create_default_budget(&UNEVEN_TASKS);
    let better_fractions = [-MARGIN, 0.97f64.ln()].map(|truth| {
        compute_fraction(|seed| {
            compute_verdict(simulate_validation(&UNEVEN_TASKS, &[truth], rule, seed)[0].0)
                == Verdict::Better
        })
    });
    println!("better, at the margin and at a gain of 3%: {better_fractions:?}");
    assert!(
        better_fractions[0] < 0.035 && better_fractions[1] > 0.9,
        "{better_fractions:?}"
    );
}

#[test]
fn noisy_tasks_and_baselines_other_than_the_primary_stay_within_the_budget() {
    let noisy_tasks = UNEVEN_TASKS.map(|noise| Noise {
        tuning: 5.0 * noise.tuning,
        seed: 5.0 * noise.seed,
    });
    let rule = create_default_budget(&noisy_tasks);
    let StoppingRule::Budget(Budget { cost, .. }) = rule else {
        unreachable!()
    };
    for seed in 0..100 {
        for (tasks, truths) in [
            (noisy_tasks, &[-0.03][..]),
            (UNEVEN_TASKS, &[-0.25, -0.021]),
        ] {
            let (_, sizes) = simulate_validation(&tasks, truths, rule, seed)
                .pop()
                .unwrap();
            let compute_extra_cost =
                |&size| COST.compute_total(size) - COST.tuning - COST.seed_block;
            // The candidate has at least the sizes of the baseline.
            assert!(
                2.0 * sizes.iter().map(compute_extra_cost).sum::<f64>() <= cost,
                "{sizes:?}"
            );
        }
    }
}

#[test]
fn close_comparison_gets_the_replicates_and_a_distant_one_gets_none() {
    let results = simulate_validation(
        &UNEVEN_TASKS,
        &[0.0, -0.25],
        create_default_budget(&UNEVEN_TASKS),
        0,
    );
    let [(_, close), (_, distant)] = &results[..] else {
        panic!("{results:?}")
    };
    assert!(close.iter().all(|size| size.tuning_count > 1), "{close:?}");
    // The second task's noise comes from its seeds, and the last one's from its tunings.
    assert!(
        close[1].block_count > 1 && close[3].block_count == 1,
        "{close:?}"
    );
    assert_eq!(
        distant[..],
        [SampleSize {
            tuning_count: 1,
            block_count: 1
        }; 4]
    );
}

#[test]
fn intervals_of_speedups_cover_the_truth() {
    const REPLICATE_COUNT: usize = 3;
    let compute_log_loss = |steps: f64| (0.1 + 4.0 / steps.sqrt()).ln();
    for truth in [1.0, 1.2, 3.0] {
        let coverage = compute_fraction(|seed| {
            let mut rng = create_rng("simulation", &[seed]);
            let mut draw_replicates = |noise: Noise, steps: f64| {
                [(); REPLICATE_COUNT].map(|_| {
                    let mean = compute_log_loss(steps) + noise.tuning * rng.sample::<f64, _>(Exp1);
                    [(); SEED_COUNT]
                        .map(|_| mean + noise.seed * rng.sample::<f64, _>(StandardNormal))
                })
            };
            let subtract = |own: &[[f64; SEED_COUNT]], other: &[[f64; SEED_COUNT]], seed_count| {
                TaskDifference {
                    by_replicate: std::iter::zip(own, other)
                        .map(|(own, other)| {
                            (0..seed_count)
                                .map(|index| own[index] - other[index])
                                .collect()
                        })
                        .collect(),
                    shard_effects: Default::default(),
                }
            };
            let speedups = UNEVEN_TASKS.map(|noise| {
                let [(own_curve, own), (baseline_curve, baseline)] = [truth, 1.0].map(|factor| {
                    let horizons = [100.0, 200.0, 400.0, 800.0, 1600.0]
                        .map(|steps| (steps, draw_replicates(noise, factor * steps)));
                    let (_, last) = horizons[4];
                    let points = horizons.map(|(steps, losses)| CurvePoint {
                        log_steps: steps.ln(),
                        log_loss: subtract(&losses, &last, SEED_COUNT / 2).estimate_over_seeds(),
                    });
                    (
                        LossCurve::new(points.into(), 1600f64.ln(), true).unwrap(),
                        last,
                    )
                });
                Speedup::new(
                    &own_curve,
                    &baseline_curve,
                    estimate_difference(&[subtract(&own, &baseline, SEED_COUNT)]),
                )
            });
            let interval = Speedup::average(&speedups).compute_interval();
            (interval.low..=interval.high).contains(&truth)
        });
        println!("speed-up of {truth}: {coverage}");
        assert!((0.925..=0.995).contains(&coverage), "{truth}: {coverage}");
    }
}

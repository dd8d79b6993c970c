//! The three sentences with which the HTML report starts: what was done, what the evidence says, and
//! how far it reaches.

use super::format::{format_count, format_difference, format_enumeration, format_speedup};
use super::snapshot::{BestProgram, RunSnapshot};
use super::stages::list_differences;
use super::summary::has_several_starts;
use crate::pipeline::Plan;
use crate::stages::validate::{Bound, Comparison, ValidationResult, Verdict};
use dsl::Graph;
use dsl::analysis::estimate_cost;

pub(super) fn write_overview(snapshot: &RunSnapshot) -> String {
    let Some(best) = &snapshot.best else {
        return "The run has not scored a program yet.".into();
    };
    let evidence = match &snapshot.results.validation {
        Some(validation) => describe_verdict(validation),
        None => describe_proxy_result(snapshot),
    };
    [
        describe_origin(snapshot, best),
        evidence,
        describe_reach(snapshot, best),
    ]
    .join(" ")
}

fn describe_origin(snapshot: &RunSnapshot, best: &BestProgram) -> String {
    let mut program = format!(
        "an optimizer of {} statements",
        dsl::transform::prune(&best.program).call_count()
    );
    if let Some(recognition) = &best.resemblance.recognition {
        let scope = if recognition.is_everywhere {
            ""
        } else {
            "on hidden matrices "
        };
        program += &format!(", which {scope}is essentially {}", recognition.name);
    }
    let start = snapshot.start_name.as_deref().unwrap_or("its start");
    match (&snapshot.plan, &snapshot.results.search) {
        (Plan::Validate { candidates, .. }, _) => {
            format!("This report tests {}, {program}.", candidates[0].name)
        }
        (_, Some(search)) => {
            format!(
                "A search of {} programs, starting from {start}, found {program}.",
                format_count(search.program_count)
            )
        }
        (_, None) => format!("The best result so far of a search from {start} is {program}."),
    }
}

fn describe_verdict(validation: &ValidationResult) -> String {
    let name = &validation.task_results[0].program_name;
    let own = validation.comparisons.iter().filter(|comparison| {
        comparison.program_name == *name
            && validation.verdicts.contains_key(&comparison.baseline_name)
    });
    let get_rank = |comparison: &Comparison| {
        (
            comparison.baseline_name != *name,
            comparison.difference.mean,
        )
    };
    let strongest = own.clone().max_by(|a, b| {
        get_rank(a)
            .partial_cmp(&get_rank(b))
            .unwrap_or(std::cmp::Ordering::Equal)
    });
    let strongest = strongest.expect("AdamW is always a baseline");
    let relation = format_relation(strongest.verdict);
    let mut sentence = format!(
        "On the test splits of {}, it {relation} the strongest tuned baseline, {}, with a test loss of {}",
        validation.suite_name,
        strongest.baseline_name,
        format_difference(strongest.difference)
    );
    if let Some(speedup) = strongest.speedup
        && strongest.speedup_bound != Some(Bound::Unknown)
    {
        let speedup = format_speedup(Some(speedup.mean), strongest.speedup_bound, Some(speedup));
        sentence += &format!(" and a speed-up in steps of {speedup}");
    }
    for verdict in [Verdict::Worse, Verdict::Better] {
        let others = own.clone().filter(|other| {
            other.verdict == verdict && other.baseline_name != strongest.baseline_name
        });
        let names = Vec::from_iter(others.map(|comparison| comparison.baseline_name.as_str()));
        if !names.is_empty() {
            sentence += &format!(
                "; it {} {}",
                format_relation(verdict),
                format_enumeration(&names)
            );
        }
    }
    sentence + "."
}

fn format_relation(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Better => "is better than",
        Verdict::Worse => "is worse than",
        Verdict::Equivalent => "is equivalent to",
        Verdict::Unclear => "has an unclear verdict against",
    }
}

fn describe_proxy_result(snapshot: &RunSnapshot) -> String {
    let scores = snapshot
        .results
        .search
        .as_ref()
        .map(|search| &search.scores);
    let start = if has_several_starts(snapshot) {
        "the strongest start"
    } else {
        "its start"
    };
    match scores.map(list_differences) {
        Some([Some(from_adamw), Some(from_start)]) => format!(
            "On the search's own tasks, the loss of its winner is {} against {start} and {} against tuned AdamW, \
             but there is no verdict on held-out tasks.",
            format_difference(from_start),
            format_difference(from_adamw)
        ),
        _ => "There is no verdict on held-out tasks.".into(),
    }
}

fn describe_reach(snapshot: &RunSnapshot, best: &BestProgram) -> String {
    let cost = format!(
        "update costs {} times AdamW's, with {} bytes of state for each parameter",
        dsl::round_to_significant_digits(estimate_cost(&Graph::new(&best.program)).into(), 2),
        dsl::round_to_significant_digits(best.scale.state_bytes_per_parameter, 2)
    );
    let suite_name = match &snapshot.results.validation {
        Some(validation) => &validation.suite_name,
        None => &snapshot.plan.get_first_suite().name,
    };
    let sized = snapshot
        .suites
        .iter()
        .find(|sized| sized.suite.name == *suite_name);
    let sizes = sized.and_then(|sized| {
        let step_count = sized.suite.tasks.iter().map(|task| task.step_count).max()?;
        Some((*sized.parameter_counts.iter().max()?, step_count))
    });
    match sizes {
        Some((parameter_count, step_count)) => format!(
            "That evidence is from models of at most {} parameters and runs of at most {} steps, and the {cost}.",
            format_count(parameter_count as u64),
            format_count(step_count.into())
        ),
        None => format!("Its {cost}."),
    }
}

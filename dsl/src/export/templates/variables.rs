//! The variables through which the templates see a program.

use super::framework::Framework;
use crate::analysis::{Graph, Liveness, MAX_SQUARE_SIDE};
use crate::export::batching::{count_temporaries, find_input_sums, list_input_sums, takes_stacks};
use crate::export::calls::{format_call, format_definition, format_extent, is_elementwise};
use crate::export::conditions::Condition;
use crate::export::guard::format_blocks;
use crate::export::prepared::PreparedProgram;
use crate::export::rule::{Buffer, Rule, build_rules};
use crate::ir::function::Selector;
use crate::ir::{Arg, Extent, Func, Program, STEP_SIZE, TensorRole, Type, Var};
use crate::transform::convert_to_ssa;
use minijinja::{Value, context};
use std::collections::BTreeSet;

/// The variables for the file that exports `program` as the class or function `name`.
pub(super) fn describe_program(framework: &Framework, program: &Program, name: &str) -> Value {
    let prepared = PreparedProgram::new(program, framework.max_branched_condition_count);
    let rules = build_rules(&prepared);
    let buffers: Vec<&Buffer> = rules.iter().flat_map(|rule| &rule.buffers).collect();
    let uses_roles = rules.len() > 1;
    let uses_layouts = prepared.has_call(|func| !is_elementwise(func) && !func.is_global_reduction);
    let uses_matrix_operands = rules.iter().any(Rule::needs_matrix_operands);
    let uses_squares = prepared.graph.has_square_values();
    let has_reshaped_states = buffers.iter().any(|buffer| buffer.extent != Extent::FULL);
    let functions: BTreeSet<Func> = prepared.program.functions().collect();
    let (step_sizes, constants): (Vec<_>, Vec<_>) =
        (prepared.list_constants().into_iter()).partition(|constant| constant.name == STEP_SIZE);
    let constants: Vec<Value> = (constants.iter())
        .map(|constant| context!(name => constant.name, value => format!("{:?}", constant.value)))
        .collect();
    let evaluation_buffers = (buffers.iter()).filter(|buffer| buffer.holds_evaluation_weights);
    context! {
        name,
        library => framework.library,
        hash => Graph::new(program).hash().to_string(),
        program_id => compute_program_id(program),
        listing => prepared.listing.to_string().lines().map(String::from).collect::<Vec<_>>(),
        step_size => format!("{:?}", step_sizes[0].value),
        constants,
        rules => rules.iter().map(|rule| describe_rule(framework, rule)).collect::<Vec<_>>(),
        definitions => (functions.iter())
            .filter(|func| !framework.redefined_functions.contains(func))
            .filter_map(|&func| format_definition(func, framework.library))
            .collect::<Vec<_>>(),
        conditions_body => indent_body(&write_conditions(&prepared, framework.library)),
        branched_conditions => format_tuple(
            (prepared.list_condition_names().iter())
                .take(framework.max_branched_condition_count)
                .map(|name| format!("{name:?}"))
        ),
        first_step_condition => (functions.contains(&Func::IF_FIRST_STEP))
            .then(|| prepared.list_condition_names()[0].to_owned()),
        state_keys => format_keys(buffers.iter().copied()),
        evaluation_keys => format_keys(evaluation_buffers.copied()),
        max_square_side => MAX_SQUARE_SIDE,
        reads_weights => rules.iter().flat_map(Rule::list_reads).any(|var| var == Var::W),
        uses_roles,
        uses_four_roles => prepared.has_call(|func| matches!(func, Func::IF_EMBEDDING | Func::IF_OUTPUT)),
        uses_layouts,
        inspects_model => uses_roles || uses_layouts,
        uses_matrix_shapes => uses_squares || (uses_matrix_operands && has_reshaped_states),
        uses_global_sums => (rules[0].assignments.iter())
            .filter_map(|assignment| assignment.expr.func())
            .any(|func| func.is_global_reduction),
        input_sums => list_input_sums(&rules[0]).into_iter().collect::<Vec<_>>(),
        uses_other_sums => rules[0].assignments.iter().any(|assignment| {
            assignment.expr.func().is_some_and(|func| func.is_global_reduction)
                && find_input_sums(assignment).is_none()
        }),
        uses_stacks => rules.iter().any(takes_stacks),
        uses_lists => !rules.iter().all(takes_stacks),
        uses_orthogonalize => functions.contains(&Func::ORTHOGONALIZE),
        uses_conditions => !prepared.conditions.is_empty(),
        uses_progress => functions.contains(&Func::PROGRESS),
        uses_squares,
        has_reshaped_states,
        has_evaluation_weights => program.evaluation_result().is_some(),
        is_elementwise => !prepared.has_call(|func| !is_elementwise(func)),
    }
}

fn describe_rule(framework: &Framework, rule: &Rule) -> Value {
    let prepared = rule.prepared;
    let buffers = &rule.buffers;
    let mut parameters = vec!["w", "g"];
    parameters.extend(buffers.iter().map(|buffer| rule.get_buffer_name(buffer)));
    parameters.extend(["schedule", "step_number"]);
    if prepared.has_call(|func| func == Func::PROGRESS) {
        parameters.push(Func::PROGRESS.python_template);
    }
    parameters.extend(prepared.list_condition_names());
    parameters.extend(
        prepared
            .list_constants()
            .iter()
            .map(|constant| constant.name),
    );
    parameters.extend((framework.list_extra_parameters)(rule));
    let blocks = (framework.write_rule)(rule);
    let evaluation_buffer = buffers
        .iter()
        .find(|buffer| buffer.holds_evaluation_weights);
    context! {
        name => choose_rule_name(rule),
        roles => format_tuple(rule.roles.iter().map(|role| format!("{:?}", role.name()))),
        parameters => parameters.join(", "),
        body => indent_body(&format_blocks(blocks, &prepared.list_condition_names())),
        state_keys => format_keys(buffers.iter()),
        takes_stacks => takes_stacks(rule),
        temporary_counts => format_tuple(count_temporaries(rule).iter().map(usize::to_string)),
        state_extents => format_tuple(buffers.iter().map(|buffer| format_extent(buffer.extent))),
        evaluation_key => evaluation_buffer.map(|buffer| buffer.key.clone()),
        square_lines => format_tuple([Type::Left, Type::Right].into_iter().map(|square_type| {
            format_square_line(rule, square_type)
        })),
    }
}

fn choose_rule_name(rule: &Rule) -> String {
    let role = rule.roles[0];
    let selects_role = |func: Func| func.get_selector() == Some(Selector::Role(role));
    if rule.roles.len() == TensorRole::ALL.len() {
        "_apply_rule".into()
    } else if rule.prepared.has_call(selects_role) {
        format!("_apply_{}_rule", role.name())
    } else {
        "_apply_other_rule".into()
    }
}

/// The first line for which `rule` needs a value of `square_type`, as a Python string, or `None`.
fn format_square_line(rule: &Rule, square_type: Type) -> String {
    let prepared = rule.prepared;
    let is_square = |var| prepared.get_type(var) == square_type;
    let mut assignments = rule.assignments.iter();
    match assignments.find(|line| is_square(line.target) || line.expr.vars().any(is_square)) {
        Some(assignment) => format!("\"{}\"", prepared.find_listing_line(assignment.target)),
        None => "None".into(),
    }
}

fn indent_body(lines: &[String]) -> String {
    format!("    {}", lines.join("\n    "))
}

/// A Python tuple of the distinct keys of `buffers`. That of separate evaluation weights is last.
fn format_keys<'a>(buffers: impl Iterator<Item = &'a Buffer>) -> String {
    let mut buffers: Vec<&Buffer> = buffers.collect();
    buffers.sort_by_key(|buffer| buffer.state.map_or(usize::MAX, Var::index));
    buffers.dedup_by_key(|buffer| buffer.state);
    format_tuple(buffers.iter().map(|buffer| format!("{:?}", buffer.key)))
}

fn format_tuple(items: impl Iterator<Item = String>) -> String {
    match &items.collect::<Vec<_>>()[..] {
        [item] => format!("({item},)"),
        items => format!("({})", items.join(", ")),
    }
}

/// Identifies the programs that can load each other's checkpoints. The hash alone ignores the order
/// of the states, so the suffix comes from a program that subtracts them from the update in order.
fn compute_program_id(program: &Program) -> String {
    let marked_count = match Liveness::new(program).state_indices().last() {
        Some(last_index) if last_index >= Var::MIN_STATE_COUNT => last_index + 1,
        // One of two states identifies the order, and stored checkpoints have this suffix.
        _ => 1,
    };
    let mut marked = convert_to_ssa(program);
    for state in program.states().take(marked_count) {
        let operands = [marked.update_result(), state].map(Arg::Var);
        let difference = marked.append_call(Func::SUBTRACT, &operands);
        marked.set_update_result(difference);
    }
    let suffix = Graph::new(&marked).hash().to_string();
    format!("{}-{}", Graph::new(program).hash(), &suffix[..4])
}

/// The body of a Python function of `step_number` and the constants, which returns each condition
/// by name. `library` is the module that `np` stands for.
fn write_conditions(prepared: &PreparedProgram, library: &str) -> Vec<String> {
    let format_arg = |arg| match arg {
        Arg::Number(value) => format!("{value:?}"),
        Arg::Var(var) => prepared.get_name(var).to_owned(),
    };
    let mut needed_vars = Vec::new();
    let mut entries = Vec::new();
    for (&condition, name) in (prepared.conditions.iter()).zip(prepared.list_condition_names()) {
        let test = match condition {
            Condition::FirstStep => "step_number == 1".into(),
            Condition::PeriodStart(period) => {
                needed_vars.extend(period.as_var());
                format!("_is_period_start(step_number, {})", format_arg(period))
            }
        };
        entries.push(format!("\"{name}\": {test}"));
    }
    let mut lines = vec![format!("return {{{}}}", entries.join(", "))];
    for statement in prepared.program.statements.iter().rev() {
        if let Some(func) = statement.expr.func()
            && needed_vars.contains(&statement.target)
        {
            needed_vars.extend(statement.expr.vars());
            let args: Vec<String> = (statement.expr.args().iter())
                .map(|&arg| format!("_to_scalar({})", format_arg(arg)))
                .collect();
            let call = format_call(func, &args, "", library);
            lines.push(format!("{} = {call}", prepared.get_name(statement.target)));
        }
    }
    lines.reverse();
    lines
}

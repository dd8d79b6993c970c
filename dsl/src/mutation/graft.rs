//! Passes a live value through a block of a built-in program, or of `dsl/blocks`.

use super::block::{Block, insert_call};
use super::mutant::{ScaleParameter, ScaleTarget};
use super::sampling::choose_item;
use super::search_space::SearchSpace;
use crate::analysis::compute_structure_hash;
use crate::analysis::dataflow::infer_variable_types;
use crate::analysis::type_inference::is_well_typed;
use crate::builtin;
use crate::ir::function::Selector;
use crate::ir::{
    Arg, Expr, Func, Program, STEP_SIZE, Statement, TensorRole, Type, Var, WEIGHT_DECAY,
};
use crate::syntax::parse;
use crate::transform::convert_to_ssa;
use rand::seq::IndexedRandom;
use rand::{Rng, RngExt};
use std::collections::HashSet;
use std::sync::LazyLock;

/// Blocks that no built-in has. Each maps its second parameter to its update.
const BLOCK_SOURCES: [&str; 6] = [
    include_str!("../../blocks/balancing.opt"),
    include_str!("../../blocks/cautious_decay.opt"),
    include_str!("../../blocks/hyperball.opt"),
    include_str!("../../blocks/look_ahead.opt"),
    include_str!("../../blocks/radial_brake.opt"),
    include_str!("../../blocks/row_floor.opt"),
];
/// The outputs of searches with these grafts, which would not repeat if their outputs were donors.
const EXCLUDED_BUILTINS: [&str; 2] = ["forged2", "forged_lite"];
/// The probability that the block is applied to the whole update.
const UPDATE_PROBABILITY: f64 = 0.15;
/// The probability that an element-wise block applies only to hidden matrices, as all others do.
const MATRICES_ONLY_PROBABILITY: f64 = 0.25;

/// A program in SSA form, and those of its blocks that no earlier donor has. Each has one input.
struct Donor {
    program: Program,
    blocks: Vec<Block>,
}

static DONORS: LazyLock<Vec<Donor>> = LazyLock::new(list_donors);

fn list_donors() -> Vec<Donor> {
    let mut donors = Vec::new();
    for source in BLOCK_SOURCES {
        let program = convert_to_ssa(&parse(source).expect("blocks are valid programs"));
        let blocks = vec![Block::new(&program, program.update_result(), |var| {
            var == Var::G
        })];
        donors.push(Donor { program, blocks });
    }
    let mut seen_hashes = HashSet::new();
    let template = parse("def train(w, g, lr): return tanh(g)").expect("the template is valid");
    let space = SearchSpace::create_unlimited();
    for name in builtin::names().filter(|name| !EXCLUDED_BUILTINS.contains(name)) {
        let program =
            select_matrix_branches(builtin::get_program(name).expect("the name is known"));
        let mut blocks = list_blocks(&program);
        blocks.retain(|block| {
            let mut recipient = template.clone();
            let root = block.insert_copy(&program, &mut recipient, 1, &space, |recipient, _| {
                recipient.update_result()
            });
            root.is_some_and(|root| {
                recipient.set_update_result(root);
                is_well_typed(&recipient)
                    && seen_hashes.insert(compute_structure_hash(&convert_to_ssa(&recipient)))
            })
        });
        if !blocks.is_empty() {
            donors.push(Donor { program, blocks });
        }
    }
    donors
}

/// Returns what `program` computes on hidden matrices, in SSA form.
fn select_matrix_branches(mut program: Program) -> Program {
    for index in 0..program.statements.len() {
        let Statement { target, expr, .. } = &mut program.statements[index];
        if let Some(func) = expr.func()
            && let Some(Selector::Role(role)) = func.get_selector()
        {
            let [selected, other] = func.get_branches(expr.args());
            *expr = Expr::Copy(if role == TensorRole::Matrix {
                selected
            } else {
                other
            });
            // Otherwise the branch would inherit the name, and count as a line.
            let target = *target;
            if !program.is_parameter(target) && target != program.update_result() {
                program.rename_variable(target, "");
            }
        }
    }
    convert_to_ssa(&program)
}

/// Returns the blocks from one line of `program` to a later one that involve no step size.
fn list_blocks(program: &Program) -> Vec<Block> {
    let types = infer_variable_types(program);
    let is_line_result = |&var: &Var| {
        let is_named = program.name(var).is_some() || program.results.contains(&var);
        is_named && types[var.index()] == Type::Full
    };
    let targets = program.statements.iter().map(|statement| statement.target);
    let roots: Vec<Var> = targets.filter(is_line_result).collect();
    let scales_update =
        |var: Var| var == Var::LR || matches!(program.name(var), Some(STEP_SIZE | WEIGHT_DECAY));
    let mut blocks = Vec::new();
    for (index, &root) in roots.iter().enumerate() {
        for &input in [Var::G].iter().chain(&roots[..index]) {
            let block = Block::new(program, root, |var| var == input);
            let has_update_scale =
                (block.statements.iter()).any(|statement| statement.expr.vars().any(scales_update));
            if !block.inputs.is_empty() && !has_update_scale {
                blocks.push(block);
            }
        }
    }
    blocks
}

/// Grafts a random block into `program`, which is in SSA form. Returns `None` if it does not apply,
/// in which case `program` may be partly changed.
pub(super) fn graft_block(
    program: &mut Program,
    space: &SearchSpace,
    rng: &mut impl Rng,
) -> Option<ScaleParameter> {
    let donor = DONORS.choose(rng)?;
    let block = donor.blocks.choose(rng)?;
    let (statement_index, arg_index) = choose_site(program, rng)?;
    let get_value =
        |program: &Program, index: usize| program.statements[index].expr.args()[arg_index];
    let root = block.insert_copy(
        &donor.program,
        program,
        statement_index,
        space,
        |program, _| {
            get_value(program, statement_index)
                .as_var()
                .expect("a site is a variable")
        },
    )?;

    let scale_index = statement_index + block.statements.len();
    let value = get_value(program, scale_index);
    let mut replacement = insert_call(
        program,
        scale_index,
        Func::MULTIPLY,
        &[Arg::Var(root), Arg::Number(1.0)],
    );
    let mut reader_index = scale_index + 1;
    let is_elementwise = !block
        .iter_functions()
        .any(|func| matches!(func, Func::MATMUL | Func::ORTHOGONALIZE));
    if space.functions.contains(&Func::IF_MATRIX)
        && (!is_elementwise || rng.random_bool(MATRICES_ONLY_PROBABILITY))
    {
        replacement = insert_call(
            program,
            reader_index,
            Func::IF_MATRIX,
            &[replacement, value],
        );
        reader_index += 1;
    }
    program.statements[reader_index].expr.args_mut()[arg_index] = replacement;
    (space.functions.contains(&Func::MULTIPLY) && space.is_within_line_limit(program)).then_some(
        ScaleParameter {
            target: ScaleTarget::SameNorm,
            statement_index: scale_index,
        },
    )
}

/// Returns the indices of a statement and of one of its full arguments. For the whole update, it
/// appends a statement that copies it.
fn choose_site(program: &mut Program, rng: &mut impl Rng) -> Option<(usize, usize)> {
    if rng.random_bool(UPDATE_PROBABILITY) {
        let expr = Expr::Copy(Arg::Var(program.update_result()));
        let target = program.declare_variable("");
        program.statements.push(Statement::new(target, expr));
        program.set_update_result(target);
        return Some((program.statements.len() - 1, 0));
    }
    let types = &infer_variable_types(program);
    let sites = program
        .statements
        .iter()
        .enumerate()
        .flat_map(|(statement_index, statement)| {
            let args = statement.expr.args().iter().enumerate();
            args.filter(|(_, arg)| {
                arg.as_var()
                    .is_some_and(|var| types[var.index()] == Type::Full)
            })
            .map(move |(arg_index, _)| (statement_index, arg_index))
        });
    choose_item(sites, rng)
}

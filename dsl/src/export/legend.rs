//! The paragraph that defines the notation of a program's LaTeX equations.

use crate::analysis::Liveness;
use crate::ir::{Func, Program};

/// A sentence of the legend, and the names of the functions whose notation needs it.
struct Definition {
    function_names: &'static [&'static str],
    text: &'static str,
}

const fn define(function_names: &'static [&'static str], text: &'static str) -> Definition {
    // An unknown name is a compile error.
    let mut index = 0;
    while index < function_names.len() {
        Func::from_const_name(function_names[index]);
        index += 1;
    }
    Definition {
        function_names,
        text,
    }
}

#[rustfmt::skip]
const DEFINITIONS: &[Definition] = &[
    define(&["step", "progress", "if_first_step", "if_every"], "$t$ counts steps from 1."),
    define(&["progress"], "$T$ is the number of steps of the run."),
    define(&["if_every"], "A modulus is rounded to an integer of at least 1."),
    define(&["divide", "get_eps"], r"$\epsilon = 10^{-8}$."),
    define(&["interpolate"], r"$\operatorname{interpolate}(x, y, a) = (1 - a) x + a y$."),
    define(&["matmul"],
        r"In the equations, adjacent factors form a matrix product; $\cdot$, fractions and powers are element-wise."),
    define(&["fan_out"], r"$n_{\mathrm{out}}$ is the tensor's number of rows (output units)."),
    define(&["fan_in"], r"$n_{\mathrm{in}}$ is the tensor's number of columns."),
    define(&["left_identity"],
        r"$I_{\mathrm{out}}$ is the identity with a row for each row (output unit) of the tensor."),
    define(&["right_identity"],
        r"$I_{\mathrm{in}}$ is the identity with a row for each column of the tensor."),
    define(&["norm"], r"$\lVert x \rVert$ is the Frobenius norm of one tensor."),
    define(&["global_norm", "dot", "cosine_sim", "clip_by_global_norm"],
        r"The subscript $\mathrm{all}$ marks a sum over all tensors."),
    define(&["cosine_sim"],
        r"$\operatorname{cosine\_sim}(x, y) = \langle x, y \rangle_{\mathrm{all}} / (\lVert x \rVert_{\mathrm{all}} \lVert y \rVert_{\mathrm{all}})$."),
    define(&["clip_by_global_norm"],
        r"$\operatorname{clip\_by\_global\_norm}(x, c) = x \min(1, c / \lVert x \rVert_{\mathrm{all}})$."),
    define(&["mean"], r"$\operatorname{mean}$ is the mean of a tensor's entries."),
    define(&["rms"], r"$\operatorname{rms}$ is the root mean square of a tensor's entries."),
    define(&["row_mean"], r"$\operatorname{row\_mean}$ replaces each entry by the mean of its row."),
    define(&["col_mean"], r"$\operatorname{col\_mean}$ replaces each entry by the mean of its column."),
    define(&["orthogonalize"],
        r"$\operatorname{orthogonalize}$ is five Newton--Schulz steps, scaled so that entries are of size about 1."),
    define(&["matrix_power", "refine_basis"],
        r"$\mathcal{N}(A)$ is $(A + A^{\top}) / 2$ divided by its mean eigenvalue, or 0 if that is not positive."),
    define(&["matrix_power"],
        r"$\operatorname{matrix\_power}(A, p, \delta)$ is the matrix power $(\mathcal{N}(A) + \max(|\delta|, 10^{-6}) I)^{p}$, with the eigenvalues of $\mathcal{N}(A)$ clamped at 0."),
    define(&["refine_basis"],
        r"$\operatorname{refine\_basis}(B, A)$ is the $Q$ of $QR = (\mathcal{N}(A) + 0.01 I) B$ in which the diagonal of $R$ is not negative; $B = 0$ counts as $I$."),
];

/// Returns one sentence for each piece of notation in the equations of `program`.
pub(super) fn list_definitions(program: &Program) -> Vec<&'static str> {
    let liveness = Liveness::new(program);
    let mut sentences = vec!["A prime marks the next step's value."];
    if liveness.state_indices().next().is_some() {
        sentences.push("States start at 0.");
    }
    if program.evaluation_result().is_some() {
        sentences.push(r"Losses are measured at $\text{evaluation\_weights}$.");
    }
    let functions: Vec<Func> = (liveness.statement_indices())
        .filter_map(|index| program.statements[index].expr.func())
        .collect();
    let used_definitions = DEFINITIONS.iter().filter(|definition| {
        (functions.iter()).any(|func| definition.function_names.contains(&func.name))
    });
    sentences.extend(used_definitions.map(|definition| definition.text));
    sentences
}

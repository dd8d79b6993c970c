//! The update equations in LaTeX. They need `amsmath`.

use super::equations::{Equation, Notation, build_equations};
use super::legend::list_definitions;
use crate::ir::{Expr, Func, Program};
use crate::syntax::fragment::{self, Fragment, Precedence};

/// From α to ω. pdfLaTeX has no Greek in text.
#[rustfmt::skip]
const GREEK_LETTERS: [&str; 25] = [
    r"\alpha", r"\beta", r"\gamma", r"\delta", r"\epsilon", r"\zeta", r"\eta", r"\theta",
    r"\iota", r"\kappa", r"\lambda", r"\mu", r"\nu", r"\xi", "o", r"\pi", r"\rho",
    r"\varsigma", r"\sigma", r"\tau", r"\upsilon", r"\phi", r"\chi", r"\psi", r"\omega",
];

const LATEX: Notation = Notation {
    format_name,
    format_number,
    // Its templates always have the absolute value.
    format_expr: |expr, args, _| format_expression(expr, args),
    max_inline_length: 150,
    // A `cases` block has no closing delimiter.
    inlines_selectors: false,
};

/// The LaTeX source of a program's equations.
pub struct LatexEquations {
    /// Each is `name &= value`.
    pub lines: Vec<String>,
    /// The sentences that define their notation, with formulas between `$`.
    pub definitions: Vec<&'static str>,
}

/// An `align*` block with the equations of `program`, and a paragraph that defines their notation.
pub fn generate_latex(program: &Program) -> String {
    let LatexEquations { lines, definitions } = build_latex_equations(program);
    format!(
        "\\begin{{align*}}\n  {}\n\\end{{align*}}\n{}\n",
        lines.join(" \\\\\n  "),
        definitions.join("\n")
    )
}

/// Returns the parts of [`generate_latex`].
pub fn build_latex_equations(program: &Program) -> LatexEquations {
    let mut lines: Vec<String> = build_equations(program, &LATEX)
        .into_iter()
        .map(|Equation { name, value }| format!("{name} &= {value}"))
        .collect();
    lines.push(format!(
        "{} &= {} - {}",
        format_name(&format!("{}'", program.names[0])),
        format_name(&program.names[0]),
        format_name("update")
    ));
    LatexEquations {
        lines,
        definitions: list_definitions(program),
    }
}

/// Escapes `text` so that LaTeX prints it literally.
pub fn escape_latex(text: &str) -> String {
    let escape = |character| match character {
        '\\' => r"\textbackslash{}".into(),
        '~' | '^' => format!(r"\{character}{{}}"),
        '<' | '>' => format!("${character}$"),
        '±' => r"$\pm$".into(),
        '[' => "{[}".into(),
        '&' | '%' | '$' | '#' | '_' | '{' | '}' => format!(r"\{character}"),
        '|' => r"\textbar{}".into(),
        'α'..='ω' if let Some(name) = GREEK_LETTERS.get(character as usize - 'α' as usize) => {
            format!("${name}$")
        }
        '\n' | '\r' => " ".into(),
        _ => character.to_string(),
    };
    text.chars().map(escape).collect()
}

fn format_name(name: &str) -> String {
    let (stem, prime) = name
        .strip_suffix('\'')
        .map_or((name, ""), |stem| (stem, "'"));
    let is_symbol = |letter: &str, digits: &str| {
        letter != "_" && digits.bytes().all(|byte| byte.is_ascii_digit())
    };
    match stem.split_at_checked(1) {
        // In italics, these are the step, the number of steps and Euler's number.
        Some(("t" | "T" | "e", "")) => format!(r"\text{{{stem}}}{prime}"),
        Some((letter, "")) if is_symbol(letter, "") => format!("{letter}{prime}"),
        Some((letter, digits)) if is_symbol(letter, digits) => {
            format!("{letter}{prime}_{{{digits}}}")
        }
        _ => format!(r"\text{{{}}}{prime}", escape_latex(stem)),
    }
}

fn format_number(value: f32) -> Fragment {
    let plain = fragment::format_number(value);
    match plain.text.split_once('e') {
        Some((digits, exponent)) => Fragment::new(
            format!(r"{digits} \times 10^{{{exponent}}}"),
            Precedence::Product,
        ),
        None => plain,
    }
}

/// A matrix product binds like a negation: tighter than `\cdot`, and looser than a power.
fn is_matrix_product(fragment: &Fragment) -> bool {
    fragment.precedence == Precedence::Unary && !fragment.text.starts_with('-')
}

fn format_expression(expr: &Expr, args: Vec<Fragment>) -> Fragment {
    use Precedence::{Atom, Power, Product, Sum, Unary};
    let Some(func) = expr.func() else {
        return args[0].clone();
    };
    let format_operand = |index: usize, min_precedence: Precedence| {
        let Fragment { text, precedence } = &args[index];
        if *precedence < min_precedence {
            format!(r"\left({text}\right)")
        } else {
            text.clone()
        }
    };
    let format_infix = |operator, [min_left, min_right]: [Precedence; 2], precedence| {
        let [left, right] = [format_operand(0, min_left), format_operand(1, min_right)];
        Fragment::new(format!("{left} {operator} {right}"), precedence)
    };
    match func {
        Func::ADD => format_infix("+", [Sum, Product], Sum),
        Func::SUBTRACT => format_infix("-", [Sum, Product], Sum),
        // The two kinds of product are never adjacent without parentheses.
        Func::MULTIPLY if is_matrix_product(&args[0]) => {
            format_infix(r"\cdot", [Power, Power], Product)
        }
        Func::MULTIPLY => format_infix(r"\cdot", [Product, Power], Product),
        Func::MATMUL if is_matrix_product(&args[0]) => format_infix(r"\,", [Unary, Power], Unary),
        Func::MATMUL => format_infix(r"\,", [Power, Power], Unary),
        Func::TRANSPOSE => {
            Fragment::new(format!(r"{{{}}}^{{\top}}", format_operand(0, Atom)), Power)
        }
        Func::POWER => Fragment::new(
            format!("{{{}}}^{{{}}}", format_operand(0, Atom), args[1].text),
            Power,
        ),
        Func::NEGATIVE => Fragment::new(format!("-{}", format_operand(0, Power)), Unary),
        _ if func.latex_template.is_empty() => {
            let args: Vec<&str> = args.iter().map(|arg| arg.text.as_str()).collect();
            Fragment::atom(format!(
                r"\operatorname{{{}}}\left({}\right)",
                escape_latex(func.name),
                args.join(", ")
            ))
        }
        _ => {
            let substituted = args.iter().zip(["#1", "#2", "#3"]).fold(
                func.latex_template.to_owned(),
                |text, (arg, placeholder)| text.replace(placeholder, &arg.text),
            );
            Fragment::new(substituted, if func.arity() == 0 { Atom } else { Power })
        }
    }
}

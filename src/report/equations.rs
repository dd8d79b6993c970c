//! Typesets a program's equations as MathML, which browsers show without scripts or fonts of ours.

use dsl::Program;
use dsl::export::build_latex_equations;
use math_core::{LatexToMathML, MathCoreConfig, MathDisplay};
use maud::{Markup, PreEscaped, html};

pub(super) fn render_equations(program: &Program) -> Markup {
    let converter =
        LatexToMathML::new(MathCoreConfig::default(), Vec::new()).expect("there are no macros");
    // A name may have a character that the converter does not know.
    let render_formula =
        |latex: &str| match converter.convert_with_local_state(latex, MathDisplay::Inline) {
            Ok(result) => PreEscaped(result.mathml),
            Err(_) => html! { code { (latex) } },
        };
    let equations = build_latex_equations(program);
    html! {
        div.equations {
            @for line in &equations.lines {
                div { (render_formula(&format!(r"\displaystyle {}", line.replacen("&=", "=", 1)))) }
            }
        }
        p.note {
            @for (index, part) in equations.definitions.join(" ").split('$').enumerate() {
                @if index % 2 == 0 { (part.replace("--", "–")) } @else { (render_formula(part)) }
            }
        }
    }
}

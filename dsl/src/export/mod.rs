//! Programs as equations, and as PyTorch, Optax and LaTeX source. Each function's templates are in
//! the function table.
//!
//! A `prepared` program has one `rule` for each role that it distinguishes. `torch` and `optax`
//! turn each rule into the body of a Python function, and `templates` writes the file around them.

mod batching;
mod calls;
mod conditions;
mod equations;
mod expressions;
mod guard;
mod latex;
mod legend;
mod names;
mod optax;
mod prepared;
mod rule;
mod templates;
mod torch;

pub use equations::format_equations;
pub use latex::{LatexEquations, build_latex_equations, escape_latex, generate_latex};
pub use names::is_python_name;
pub use optax::generate_optax;
pub use torch::generate_torch;

"""The LaTeX export and the equations of `inspect`."""

import subprocess
from pathlib import Path

import optforge
import pytest
from sample_programs import EXTRAPOLATED, PERIODIC, SHAPED


@pytest.fixture
def export_latex(run_json, argument):
    return lambda program: run_json("optforge", "export", argument(program), "--to", "latex", "--json")[
        "source"
    ]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("g @ w.T @ g", r"g \, {w}^{\top} \, g"),
        ("g @ (w.T @ g)", r"g \, \left({w}^{\top} \, g\right)"),
        ("(g * w) @ right_identity() * g", r"\left(\left(g \cdot w\right) \, I_{\mathrm{in}}\right) \cdot g"),
        ("g * (left_identity() @ -w)", r"g \cdot \left(I_{\mathrm{out}} \, \left(-w\right)\right)"),
        ("((g - w).T ** 2).T", r"{\left({\left({\left(g - w\right)}^{\top}\right)}^{2}\right)}^{\top}"),
        ("if_every(3, g, w) * progress()", r"a_{1} \cdot \frac{t}{T}"),
    ],
)
def test_expressions_have_the_parentheses_that_they_need(export_latex, expression, expected):
    assert rf"\text{{update}} &= {expected} \\" in export_latex(f"update = {expression}")


def test_legend_defines_only_what_is_used(export_latex):
    def get_legend(program):
        return export_latex(program).split("\\end{align*}\n")[1]

    assert get_legend("dead = g / step(); update = g * lr") == "A prime marks the next step's value.\n"
    legend = get_legend("v1 = refine_basis(v1, g @ g.T); update = v1 @ g")
    assert all(term in legend for term in ("States", r"refine\_basis", r"$\mathcal{N}(A)$ is", "product"))
    assert not any(term in legend for term in (r"matrix\_power", r"\epsilon", "$t$"))


def test_equations_name_the_evaluation_weights(export_latex):
    assert r"\text{evaluation\_weights} &= w - 3 \cdot \text{update}" in export_latex(EXTRAPOLATED)
    assert "evaluation_weights = w - 3 * update" in str(optforge.Program(EXTRAPOLATED).inspect())


def test_equations_show_the_implicit_absolute_value_and_epsilon(export_latex):
    source = "def train(w, g, v, lr): return w / sqrt(g), v"
    assert r"\frac{w}{\sqrt{\left|g\right|} + \epsilon}" in export_latex(source)
    assert optforge.Program(source).inspect().formula == ["update = w / (sqrt(abs(g)) + 1e-8)"]
    # The argument of `sqrt` cannot be negative here.
    unsigned = optforge.Program("def train(w, g, v, lr): return sqrt(square(g) + 1), v")
    assert unsigned.inspect().formula == ["update = sqrt(square(g) + 1)"]


def compile_latex(body):
    preamble = r"\documentclass{article}\usepackage{amsmath}\begin{document}"
    Path("document.tex").write_text(f"{preamble}\n{body}\n\\end{{document}}\n", encoding="utf-8")
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "document.tex"]
    process = subprocess.run(command, stdout=subprocess.PIPE, errors="replace")
    assert process.returncode == 0, process.stdout[-2000:]
    assert "Missing character" not in Path("document.log").read_text(errors="replace")


def test_exports_compile(export_latex):
    builtins = [
        "ademamix",
        "adafactor",
        "forged",
        "kl_shampoo",
        "mars",
        "prodigy",
        "schedule_free",
        "soap_muon",
    ]
    compile_latex("\n".join(map(export_latex, [*builtins, EXTRAPOLATED, PERIODIC, SHAPED])))


def test_tables_and_equations_of_a_report_compile():
    name = "β_1 & 50% | #2 {x}.opt"
    Path(name).write_text(SHAPED)
    Path("small.ron").write_text(
        '(validation: (trials: 2, seeds: 2, extra_tunings: 0, baselines: ["adamw"]))'
    )
    optforge.validate(name, "lion", suite="tiny", config="small.ron", out="run")
    files = {path.name: path.read_text(encoding="utf-8") for path in Path("run/report-files").glob("*.tex")}
    assert {"equations.tex", "table-1.tex"} <= files.keys()
    body = "\n".join(files.values())
    assert r"$\beta$\_1 \& 50\% \textbar{} \#2 \{x\}" in body
    compile_latex(body)

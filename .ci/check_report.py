"""Checks a report's layout in Chromium, wide and narrow, and compiles its LaTeX files with pdflatex.

Usage: python .ci/check_report.py target/release/optforge
"""

import html
import json
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

WIDTHS = [1280, 360]
CONFIG = """(
    population: 20, window: 8, tuning_trials: 6, fresh_seeds: 2,
    funnel: (stages: [(suite: (name: "tiny"), entrants: 2, trials: 3, seeds: 2)]),
    simplify: (seeds: 2, programs: 5, larger: (name: "tiny"), larger_seeds: 2),
    validation: (suite: (name: "tiny"), trials: 3, tunings: 2, seeds: 2),
)"""
# A file name with characters that HTML, SVG and LaTeX treat specially.
PROGRAM_NAME = "β_2 & <50%> #1 of a long name.opt"
CHROMIUM_OPTIONS = [
    "--headless",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--hide-scrollbars",
    # Chromium does not start as root with its sandbox.
    *(["--no-sandbox"] if os.geteuid() == 0 else []),
]
# A frame has the exact width, whereas a window has a minimum.
FRAME_PAGE = """<iframe width="{width}" height="900" srcdoc="{page}"></iframe><pre id="faults"></pre>
<script>onload = () => faults.textContent = JSON.stringify(({script})(frames[0].document))</script>"""
LIST_FAULTS_SCRIPT = """page => {
  const faults = [], root = page.documentElement;
  const selectAll = (parent, selector) => [...parent.querySelectorAll(selector)];
  const getBox = element => element.getBoundingClientRect();
  const overlaps = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 1 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
  if (root.scrollWidth > root.clientWidth) faults.push(`the page is ${root.scrollWidth} pixels wide`);
  for (const selector of ["svg", "math", "table"]) {
    const elements = selectAll(page, selector);
    const isVisible = elements.length && elements.every(element => getBox(element).height);
    if (!isVisible) faults.push(`no visible ${selector}`);
  }
  if (page.querySelector("merror")) faults.push("an equation is not typeset");
  for (const element of selectAll(page, "svg, table")) {
    const caption = element.closest("figure")?.querySelector("figcaption");
    if (!caption?.textContent) faults.push("a caption is missing");
  }
  for (const chart of selectAll(page, "svg")) {
    const frame = getBox(chart), labels = selectAll(chart, "text").filter(label => label.textContent.trim());
    const lines = selectAll(chart, "polyline").filter(line => line.getAttribute("stroke-width") == 2);
    labels.forEach((label, index) => {
      const box = getBox(label), name = label.textContent.trim();
      if (box.left < frame.left - 1 || box.right > frame.right + 1) faults.push(`"${name}" is cut off`);
      const overlapsLabel = other => overlaps(box, getBox(other));
      if (labels.slice(0, index).some(overlapsLabel)) faults.push(`"${name}" is on a label`);
      if (lines.some(overlapsLabel)) faults.push(`"${name}" is on a line`);
    });
  }
  return faults;
}"""
LATEX_DOCUMENT = r"\documentclass{article}\usepackage{amsmath}\begin{document}%s\end{document}"


def run_command(arguments: list[str], directory: Path) -> str:
    environment = {**os.environ, "OPTFORGE_CACHE": str(directory / "cache")}
    result = subprocess.run(
        arguments, cwd=directory, env=environment, capture_output=True, text=True, errors="replace"
    )
    if result.returncode != 0:
        sys.exit(
            f"{arguments[0]} failed in {directory.name}:\n{result.stdout[-2000:]}{result.stderr[-2000:]}"
        )
    return result.stdout


def list_layout_faults(run_directory: Path, width: int) -> list[str]:
    page = html.escape((run_directory / "report.html").read_text())
    frame_path = run_directory / "frame.html"
    frame_path.write_text(
        '<meta charset="utf-8">' + FRAME_PAGE.format(width=width, page=page, script=LIST_FAULTS_SCRIPT)
    )
    options = [*CHROMIUM_OPTIONS, f"--user-data-dir={run_directory}/profile-{width}"]
    document = run_command(["chromium", *options, "--dump-dom", frame_path.as_uri()], run_directory)
    faults = json.loads(html.unescape(re.findall('<pre id="faults">(.*?)</pre>', document)[0]))
    return [f"{run_directory.name} at {width} pixels: {fault}" for fault in faults]


def compile_latex(directory: Path) -> None:
    paths = [directory / "equations.tex", *directory.glob("table-*.tex")]
    (directory / "all.tex").write_text(
        LATEX_DOCUMENT % "".join(rf"\input{{{path.name}}}\par " for path in paths)
    )
    run_command(["pdflatex", "-halt-on-error", "-interaction=nonstopmode", "all.tex"], directory)


def main() -> None:
    optforge = str(Path(sys.argv[1]).resolve())
    faults = []
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        (directory / "small.ron").write_text(CONFIG)
        soap = run_command([optforge, "inspect", "soap", "--json"], directory)
        (directory / PROGRAM_NAME).write_text(json.loads(soap)["program"])
        commands = {
            "discover": ["--start", "ademamix", "--programs", "200"],
            "validate": [PROGRAM_NAME, "lion"],
        }
        for command, arguments in commands.items():
            options = ["--config", "small.ron", "--suite", "tiny", "--out", command]
            run_command([optforge, command, *arguments, *options], directory)
            faults += [fault for width in WIDTHS for fault in list_layout_faults(directory / command, width)]
            compile_latex(directory / command / "report-files")
    if faults:
        sys.exit("\n".join(faults))
    print(f"{len(commands)} reports have no layout fault at {WIDTHS} pixels, and their LaTeX compiles")


if __name__ == "__main__":
    main()

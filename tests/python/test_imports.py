"""The import graph of the package."""

import ast
import graphlib
import subprocess
import sys
from pathlib import Path

import optforge

MODULE_PATHS = {path.stem: path for path in Path(optforge.__file__).parent.glob("*.py")}


def list_imported_modules(path):
    """Returns the package's modules that `path` imports anywhere, including inside functions."""
    modules = set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.ImportFrom) and node.level > 0:
            names = [node.module] if node.module else [alias.name for alias in node.names]
            modules |= {name if name in {*MODULE_PATHS, "_native"} else "__init__" for name in names}
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [alias.name for alias in node.names] if isinstance(node, ast.Import) else [node.module]
            assert all(name.split(".")[0] != "optforge" for name in names), f"{path}: use a relative import"
    return modules


def test_modules_have_no_import_cycle():
    graph = {name: list_imported_modules(path) for name, path in MODULE_PATHS.items()}
    assert "_data" in graph["_requests"]
    graphlib.TopologicalSorter(graph).prepare()


def test_package_imports_without_optional_libraries():
    script = "import optforge, sys; print(*{'numpy', 'torch', 'jax', 'ray'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == ""

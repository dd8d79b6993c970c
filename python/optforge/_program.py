"""Optimizer programs."""

import json
import os
from typing import Any, Literal, TypeAlias

from . import _native
from ._export_modules import ExportImporter
from ._session import Request, run_request
from ._values import convert_argument
from .results import InspectResult, ValidationRecord


class Program:
    """An optimizer program, from its source, a built-in's name, a file, `RUN` or `RUN:HASH`.

    It prints as its source. Programs are equal if they compute the same update, whatever their dead lines.
    """

    def __init__(self, program: str | os.PathLike[str]) -> None:
        if not isinstance(program, str | os.PathLike):
            raise TypeError(
                f"a program must be source text, a name, a path or a Run, got {type(program).__name__}"
            )
        text = os.fspath(program)
        is_source = "(" in text and ("\n" in text or text.lstrip().startswith("def "))
        parsed = _native.parse_program(text) if is_source else _native.load_program(text)
        self.source = parsed.source
        self.hash = parsed.hash
        #: Its name in reports.
        self.name = self.hash[:8] if is_source else text
        self._run_paths = {"run": parsed.run_path, "parent_run": parsed.parent_run_path}
        self._original_source = parsed.original_source

    @classmethod
    def parse(cls, source: str) -> "Program":
        """Parses `source`, and never treats it as a name or a path."""
        return cls(_native.parse_program(source).source)

    @classmethod
    def from_validation(
        cls, validation: ValidationRecord, task: str | None = None, *, program: str | None = None
    ) -> "Program":
        """Returns a program as `validation` tuned it for a task, with its options as lines.

        `task` and `program` are names in its `results`. The defaults are the last task and the first
        candidate.
        """
        return cls.parse(_native.find_tuned_source(json.dumps(validation), program, task))

    def inspect(self, other: "ProgramLike | None" = None) -> InspectResult:
        """Returns its types, dead lines, equations, cost, hazards and relatives, and a diff from `other`."""
        fields = {"program": self._encode()}
        if other is not None:
            fields["other"] = convert_to_program(other)._encode()
        result: InspectResult = run_request(Request("inspect", fields, is_quiet=True))
        return result

    def export(self, to: Literal["torch", "optax", "latex"], name: str | None = None) -> str:
        """Returns the text of a file that does not need optforge. `name` is that of its class or function."""
        fields = {"program": self._encode(), "to": convert_argument("to", to)}
        if name is not None:
            fields["name"] = convert_argument("name", name)
        return str(run_request(Request("export", fields, is_quiet=True))["source"])

    def to_torch(self) -> Any:
        """Returns a subclass of `torch.optim.Optimizer`: `program.to_torch()(model, lr=0.01)`."""
        return _IMPORTER.import_export(self.source, "torch").Forged

    def to_optax(self) -> Any:
        """Returns a factory of an `optax.GradientTransformation`: `program.to_optax()(0.01)`."""
        return _IMPORTER.import_export(self.source, "optax").forged

    def _encode(self) -> dict[str, Any]:
        """Returns the JSON form of the library's `ProgramInput`."""
        run_paths = {key: os.fspath(path) for key, path in self._run_paths.items() if path is not None}
        return {"name": self.name, "source": self._original_source, **run_paths}

    def __repr__(self) -> str:
        return self.source

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Program) and self.hash == other.hash

    def __hash__(self) -> int:
        return hash(self.hash)


#: A `Run` is path-like, and stands for its best program.
ProgramLike: TypeAlias = Program | str | os.PathLike[str]


def convert_to_program(program: ProgramLike) -> Program:
    """Returns `program` itself if it is a `Program`, and otherwise loads it."""
    return program if isinstance(program, Program) else Program(program)


_IMPORTER = ExportImporter(lambda source, target: Program.parse(source).export(target))

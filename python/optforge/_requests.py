"""Builds the library's request from the arguments of a call."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from ._cluster import BaseCluster
from ._evaluator import Evaluator, convert_to_evaluators
from ._options import TaskOptions
from ._program import ProgramLike, convert_to_program
from ._proposer import Proposer
from ._session import Request
from ._values import convert_argument, convert_path, convert_to_list, is_collection, name_keyword_in_errors

#: The commands whose tasks come from their runs.
_RUN_COMMANDS = ("resume", "funnel", "merge")
#: The commands that create a run under `_DEFAULT_RUN_PARENT` if they have no `out`.
_RUN_CREATING_COMMANDS = ("search", "discover", "merge")
_DEFAULT_RUN_PARENT = "runs"


class Call:
    """The `request` of a command that trains, and the `evaluators`, `proposer` and `cluster` serving it."""

    def __init__(self, command: str, arguments: Mapping[str, Any]) -> None:
        # `None` selects the default, which only the program lacks.
        remaining = {key: value for key, value in arguments.items() if value is not None or key == "program"}
        self.request = Request(command, {}, is_quiet=bool(remaining.pop("quiet", False)))
        self.evaluators: list[Evaluator] = []
        self.cluster: BaseCluster | None = remaining.pop("cluster", None)
        self.proposer: Proposer | None = remaining.pop("proposer", None)
        self._sources_by_name: dict[str, str] = {}

        options = self.request.session_options
        for keyword in {"threads", "device", "jobs", "settings"} & remaining.keys():
            options[keyword] = convert_argument(keyword, remaining.pop(keyword))
        options["interpreter"] = sys.executable
        options["has_proposer"] = self.proposer is not None
        if self.proposer is not None and not callable(self.proposer):
            raise TypeError(f"proposer= must be a function of a request, got {type(self.proposer).__name__}")
        if self.cluster is not None:
            if not isinstance(self.cluster, BaseCluster):
                raise TypeError(
                    f"cluster= must be an optforge.ray.Cluster, got {type(self.cluster).__name__}"
                )
            options["cluster_core_count"] = self.cluster.cores()
            options["cluster_torch_worker_count"] = self.cluster._count_workers(options.get("device"))
        if "evaluator" in remaining and "suite" in remaining:
            raise ValueError(
                "evaluator= cannot be used with suite=, because the evaluator is the task; omit one"
            )

        fields = (
            self._convert_run_arguments(remaining)
            if command in _RUN_COMMANDS
            else self._convert_tasks(remaining)
        )
        fields |= {keyword: self._convert_field(keyword, value) for keyword, value in remaining.items()}
        options["evaluators"] = [evaluator._encode() for evaluator in self.evaluators]

        #: The run that the arguments name.
        self.run_path = Path(path) if (path := fields.get("run", fields.get("out"))) is not None else None
        if self.run_path or command in _RUN_CREATING_COMMANDS:
            self.request.locked_directory = Path(self.run_path or _DEFAULT_RUN_PARENT).resolve()
        if command == "discover":
            fields = {"larger": fields.pop("larger", None), "search": fields}
        self.request.fields = fields

    def _convert_run_arguments(self, remaining: dict[str, Any]) -> dict[str, Any]:
        """Removes from `remaining` the arguments that are lists in the requests about runs."""
        fields: dict[str, Any] = {}
        list_keywords = {"runs", "suite", "data"} if self.request.command == "resume" else {"runs", "suite"}
        for keyword in list_keywords & remaining.keys():
            with name_keyword_in_errors(keyword):
                fields[keyword] = [convert_path(path) for path in convert_to_list(remaining.pop(keyword))]
        if "evaluator" in remaining:
            suite = self._register_evaluators("evaluator", remaining.pop("evaluator"))
            if self.request.command == "funnel":
                fields["suite"] = [suite]
        return fields

    def _convert_tasks(self, remaining: dict[str, Any]) -> dict[str, Any]:
        """Removes from `remaining` the arguments of the library's `TaskOptions`."""
        arguments = {key: remaining.pop(key) for key in TaskOptions.__annotations__ if key in remaining}
        data = arguments.pop("data", None)
        groups = arguments.pop("group") if is_collection(arguments.get("group")) else None
        tasks = {keyword: convert_argument(keyword, value) for keyword, value in arguments.items()}
        if "evaluator" in remaining:
            tasks["suite"] = self._register_evaluators("evaluator", remaining.pop("evaluator"))
        if data is not None and not isinstance(data, str | os.PathLike):
            as_table = bool(tasks.get("drop")) or "group" in tasks
            tasks |= self._save_data(data, groups, as_table)
        elif groups is not None:
            raise TypeError(
                f"unless data is a frame or arrays, group must name a column; got {type(groups).__name__}"
            )
        elif data is not None:
            tasks["data"] = convert_argument("data", data)
        return {"tasks": tasks}

    def _save_data(self, data: Any, groups: Any, as_table: bool) -> dict[str, Any]:
        """Saves a frame or arrays in a temporary file, and returns the task options that select it."""
        # This imports NumPy, which only such data needs.
        from . import _data

        self.request.temporary_directory = directory = TemporaryDirectory()
        saved = _data.save(data, Path(directory.name), groups=groups, as_table=as_table)
        options = {
            "data": str(saved.path),
            "temporary_data": True,
            "target": saved.target,
            "group": saved.group,
        }
        return {key: value for key, value in options.items() if value is not None}

    def _convert_field(self, keyword: str, value: Any) -> Any:
        if keyword == "program":
            return self._encode_program(value)
        if keyword == "programs" and self.request.command in ("validate", "compare"):
            return [self._encode_program(program) for program in value]
        if keyword == "threshold" or (keyword == "start" and self.request.command == "ablate"):
            with name_keyword_in_errors(keyword):
                return self._encode_program(value)
        if keyword in ("start", "against"):
            with name_keyword_in_errors(keyword):
                return [self._encode_program(program) for program in convert_to_list(value)]
        if keyword == "larger" and not isinstance(value, str | os.PathLike):
            return self._register_evaluators(keyword, value)
        return convert_argument(keyword, value)

    def _register_evaluators(self, keyword: str, value: Any) -> list[dict[str, Any]]:
        """Adds to `evaluators`, and returns the JSON form of the suite that `value` stands for."""
        with name_keyword_in_errors(keyword):
            evaluators = convert_to_evaluators(value)
            for evaluator in evaluators:
                if any(
                    other.name == evaluator.name and other.function != evaluator.function
                    for other in self.evaluators
                ):
                    raise ValueError(f"two evaluators are called {evaluator.name!r}; give each its own name=")
                self.evaluators.append(evaluator)
        return [evaluator._encode() for evaluator in evaluators]

    def _encode_program(self, value: ProgramLike) -> dict[str, Any]:
        program = convert_to_program(value)
        encoded = program._encode()
        # Two programs have one name if their file changed between the times that they were loaded.
        if self._sources_by_name.setdefault(program.name, program.source) != program.source:
            encoded["name"] += f" ({program.hash[:8]})"
        return encoded

"""Imports exports as modules, so that their classes, functions and instances can be pickled.

Pickle stores the name of a class's module. Each module's name encodes the program, so any process that
has optforge can import it again.
"""

import importlib
import sys
import zlib
from base64 import b32decode, b32encode
from collections.abc import Callable, Sequence
from importlib.abc import MetaPathFinder, SourceLoader
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Literal, cast

Target = Literal["torch", "optax"]

_MODULE_PREFIX = "optforge._export_of_"


class ExportImporter(MetaPathFinder):
    """Imports the text that `generate_export(program_source, target)` returns."""

    def __init__(self, generate_export: Callable[[str, Target], str]) -> None:
        self._generate_export = generate_export
        sys.meta_path.append(self)

    def import_export(self, program_source: str, target: Target) -> ModuleType:
        """Returns the module of a program's export, which is created once in each process."""
        encoded = b32encode(zlib.compress(program_source.encode())).decode()
        return importlib.import_module(f"{_MODULE_PREFIX}{target}_{encoded.replace('=', '_')}")

    def find_spec(
        self, fullname: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not fullname.startswith(_MODULE_PREFIX):
            return None
        export_target, _, encoded = fullname.removeprefix(_MODULE_PREFIX).partition("_")
        program_source = zlib.decompress(b32decode(encoded.replace("_", "="))).decode()
        source = self._generate_export(program_source, cast(Target, export_target))
        return ModuleSpec(fullname, _TextLoader(source))


class _TextLoader(SourceLoader):
    """Loads a module from a string, which tracebacks then quote."""

    def __init__(self, source: str) -> None:
        self._source = source.encode()

    def get_filename(self, fullname: str) -> str:
        return f"optforge-export-{zlib.crc32(self._source):08x}.py"

    def get_data(self, path: str) -> bytes:
        return self._source

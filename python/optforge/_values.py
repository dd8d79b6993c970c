"""Converts the values of keyword arguments to JSON values. The library checks their types and ranges."""

import contextlib
import math
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from datetime import timedelta
from typing import Any, SupportsFloat, SupportsIndex


@contextlib.contextmanager
def name_keyword_in_errors(keyword: str) -> Iterator[None]:
    """Prefixes the message of a `TypeError` or `ValueError` with `keyword`, as the extension does."""
    try:
        yield
    except (TypeError, ValueError) as error:
        error_class = TypeError if isinstance(error, TypeError) else ValueError
        raise error_class(f"cannot use {keyword}=: {error}") from None


def convert_argument(keyword: str, value: Any) -> Any:
    """Returns the JSON value for the argument `keyword`."""
    with name_keyword_in_errors(keyword):
        return _CONVERTERS.get(keyword, _convert_to_json)(value)


def is_collection(value: Any) -> bool:
    """Whether `value` stands for several items."""
    return (
        isinstance(value, Iterable) and not isinstance(value, str | bytes) and getattr(value, "ndim", 1) != 0
    )


def convert_to_list(value: Any) -> list[Any]:
    """Returns the items of a collection, or else a list of one item."""
    return list(value) if is_collection(value) else [value]


def convert_path(value: Any) -> str:
    """Returns a string or a path-like object as a string."""
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"expected a string or a path, got {type(value).__name__}")
    return _check_text(os.fsdecode(value))


def _check_text(text: str) -> str:
    # Surrogates, as in a file name that is not UTF-8, raise `UnicodeEncodeError`.
    text.encode()
    return text


def _convert_to_json(value: Any) -> Any:
    if hasattr(value, "tolist"):
        value = value.tolist()
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        return convert_path(value)
    if isinstance(value, Mapping):
        return {str(key): _convert_to_json(item) for key, item in value.items()}
    if is_collection(value):
        return [_convert_to_json(item) for item in value]
    if isinstance(value, SupportsIndex):
        integer = operator.index(value)
        if abs(integer) >= 2**64:
            raise ValueError("the integer does not fit in 64 bits")
        return integer
    if not isinstance(value, SupportsFloat):
        raise TypeError(f"unsupported type {type(value).__name__}")
    if not math.isfinite(value):
        raise ValueError(f"expected a finite number, got {value}")
    return float(value)


def _convert_integer(value: Any) -> Any:
    """Also takes digits, as from an environment variable."""
    return _convert_to_json(int(value) if isinstance(value, str) else value)


def _convert_float(value: Any) -> Any:
    return _convert_to_json(float(value) if isinstance(value, str) else value)


def _convert_duration(value: Any) -> str:
    return _convert_to_text(value.total_seconds() if isinstance(value, timedelta) else value)


def _convert_to_text(value: Any) -> str:
    """For an option that the library parses as the command line's text."""
    return str(_convert_to_json(value))


def _convert_name(value: Any) -> str:
    if not isinstance(value, str):
        raise TypeError(f"expected a string, got {type(value).__name__}")
    return _check_text(value)


def _convert_column_name(value: Any) -> str:
    """A frame's column may be named by a number or any other scalar."""
    if is_collection(value):
        raise TypeError(f"expected the name of one column, got {type(value).__name__}")
    return convert_path(value if isinstance(value, os.PathLike) else str(value))


def _convert_settings(value: Any) -> Any:
    if not isinstance(value, Mapping):
        raise TypeError(f"expected a dict, got {type(value).__name__}")
    return _convert_to_json(value)


def _split_at_commas(value: Any) -> list[Any]:
    items = convert_to_list(value)
    return [part for item in items for part in (item.split(",") if isinstance(item, str) else [item])]


def _convert_names(value: Any) -> list[str]:
    return [_convert_name(item) for item in _split_at_commas(value)]


def _convert_widths(value: Any) -> list[Any]:
    return [_convert_integer(item) for item in _split_at_commas(value)]


def _convert_column_names(value: Any) -> list[str]:
    return [_convert_column_name(item) for item in convert_to_list(value)]


_CONVERTERS: dict[str, Callable[[Any], Any]] = {
    **dict.fromkeys(["programs", "seed", "seeds", "trials", "entrants", "stages"], _convert_integer),
    **dict.fromkeys(["batch", "steps", "max_state", "threads", "jobs", "count"], _convert_integer),
    **dict.fromkeys(["out", "config", "run", "suite", "larger", "data", "tokenizer"], convert_path),
    **dict.fromkeys(["preset", "task", "to", "name", "backend"], _convert_name),
    **dict.fromkeys(["functions", "without", "baselines"], _convert_names),
    **dict.fromkeys(["target", "group"], _convert_column_name),
    "device": str,
    "drop": _convert_column_names,
    "hidden": _convert_widths,
    "max_memory": _convert_float,
    "max_cost": _convert_float,
    "settings": _convert_settings,
    "precision": _convert_to_text,
    "time": _convert_duration,
}

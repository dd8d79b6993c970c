"""Dictionaries whose keys are also typed, read-only attributes."""

import copy
import functools
import inspect
from types import NoneType, UnionType
from typing import Any, Self, Union, dataclass_transform, get_args, get_origin, get_type_hints

_NO_DEFAULT = object()


class _Field:
    """A read-only attribute that returns the value of the key with its name."""

    def __init__(self, key: str, default: Any) -> None:
        self._key = key
        self._default = default
        self.is_required = default is _NO_DEFAULT

    def __get__(self, record: dict[str, Any] | None, owner: type | None = None) -> Any:
        if record is None:
            return self
        if self._key in record:
            return record[self._key]
        if self.is_required:
            raise AttributeError(f"{type(record).__name__} has no key {self._key!r}")
        return copy.copy(self._default)

    def __set__(self, record: dict[str, Any], value: Any) -> None:
        raise AttributeError(f"{type(record).__name__}.{self._key} is read-only")


# The decorator makes type checkers treat the annotated attributes as read-only.
@dataclass_transform(frozen_default=True, kw_only_default=True, eq_default=False)
class Record(dict[str, Any]):
    """A JSON object. Each annotation of a subclass declares a key, and an attribute that reads it.

    A key with a default is absent when it has no value. Its attribute then returns the default.
    """

    def __init_subclass__(cls) -> None:
        for key in inspect.get_annotations(cls):
            setattr(cls, key, _Field(key, vars(cls).get(key, _NO_DEFAULT)))

    @classmethod
    def _from_document(cls, document: dict[str, Any]) -> Self:
        types = _get_field_types(cls)
        return cls({key: _convert_value(value, types.get(key)) for key, value in document.items()})


class Result(Record):
    """A command's `--json` document as a `dict`, which prints as the command's text."""

    @property
    def text(self) -> str:
        """What the command line prints."""
        return str(vars(self).get("text", ""))

    @classmethod
    def _from_report(cls, document: dict[str, Any], text: str) -> Self:
        result = cls._from_document(document)
        vars(result)["text"] = text.strip("\n")
        return result

    def __repr__(self) -> str:
        return self.text or super().__repr__()


@functools.cache
def _get_field_types(record_class: type) -> dict[str, Any]:
    return get_type_hints(record_class)


def _convert_value(value: Any, annotation: Any) -> Any:
    """Replaces each object in the JSON `value` by the record that `annotation` declares for it."""
    if not isinstance(value, dict | list):
        return value
    origin = get_origin(annotation)
    parameters = get_args(annotation)
    if origin in (Union, UnionType):
        [present_type] = [parameter for parameter in parameters if parameter is not NoneType]
        return _convert_value(value, present_type)
    if origin is list:
        return [_convert_value(item, parameters[0]) for item in value]
    if origin is tuple:
        return [_convert_value(*pair) for pair in zip(value, parameters, strict=True)]
    if isinstance(value, dict) and origin is None and annotation is not None:
        return annotation._from_document(value)
    return value

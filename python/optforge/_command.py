"""The decorator that gives a command both a blocking call and `start`."""

import functools
import inspect
from collections.abc import Callable
from typing import Generic, ParamSpec, TypeVar, get_args

from ._study import Study

P = ParamSpec("P")
T = TypeVar("T")


class Command(Generic[P, T]):
    """A function that runs to its end when it is called, and whose `start` returns a `Study` instead."""

    def __init__(self, create_study: Callable[P, Study[T]]) -> None:
        self._create_study = create_study
        self._keywords = _list_keywords(create_study)
        functools.update_wrapper(self, create_study)

    def start(self, *operands: P.args, **options: P.kwargs) -> Study[T]:
        """Starts the command, and returns without waiting for it."""
        if unknown := sorted(options.keys() - self._keywords):
            raise TypeError(
                f"unexpected keyword argument {unknown[0]!r}; use {', '.join(sorted(self._keywords))}"
            )
        return self._create_study(*operands, **options)

    def __call__(self, *operands: P.args, **options: P.kwargs) -> T:
        return self.start(*operands, **options).result()


def _list_keywords(function: Callable[..., object]) -> set[str]:
    """Returns the named parameters, and the keys of the `TypedDict` in `**options: Unpack[...]`."""
    keywords = set()
    for parameter in inspect.signature(function).parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            [options_type] = get_args(parameter.annotation)
            keywords |= options_type.__optional_keys__
        elif parameter.kind is not parameter.VAR_POSITIONAL:
            keywords.add(parameter.name)
    return keywords

"""The user's own source of programs for a search, such as a language model."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from ._program import Program
from ._values import convert_to_list

_CODE_BLOCK = re.compile(r"```[^\n]*\n(.*?)```", re.DOTALL)

_INSTRUCTIONS = """\
Write a better optimizer for neural networks: one function `def train(w, g, <states>, lr)`, in a fenced code
block. It has only assignments, and returns the update, which is subtracted from `w`, and the new states.
States start at 0, and `lr` is the schedule, from 0 to 1. `interpolate(x, y, a)` is `(1 - a) * x + a * y`.
Keep each line that ends in `# frozen` as it is. A lower fitness is better."""


@dataclass(frozen=True)
class ScoredSource:
    """A program of the search. Its `fitness` is `None` if it diverged."""

    source: str
    fitness: float | None


@dataclass(frozen=True)
class Feedback:
    """What became of one proposed text. `source` is empty if the proposer itself raised `error`."""

    source: str
    #: Why it was rejected, if it was.
    error: str | None
    #: Whether the same program already had a score.
    duplicate: bool
    #: `None` if it was rejected, diverged, or trailed the best program so far that it lost its race.
    fitness: float | None


@dataclass(frozen=True)
class ProposalRequest:
    """The argument of a proposer. `str(request)` has all of it as a prompt for a language model."""

    #: The number of earlier requests of this run.
    index: int
    #: The best programs of the current round, the best first.
    best: list[ScoredSource]
    #: One item for each text of the previous reply.
    feedback: list[Feedback]
    #: The functions that a proposal may call, beside those in `best`.
    functions: list[str]

    def __str__(self) -> str:
        paragraphs = [_INSTRUCTIONS, f"Functions: {', '.join(self.functions)}."]
        for best in self.best:
            paragraphs.append(f"This has {_format_fitness(best.fitness)}:\n```python\n{best.source}```")
        # An item without a source has the proposer's own traceback, which a model cannot act on.
        for item in filter(lambda item: item.source, self.feedback):
            outcome = f"was rejected: {item.error}" if item.error else f"has {_format_fitness(item.fitness)}."
            paragraphs.append(f"Your proposal\n```python\n{item.source.rstrip()}\n```\n{outcome}")
        return "\n\n".join(paragraphs)


def _format_fitness(fitness: float | None) -> str:
    return "no fitness, because it trained badly" if fitness is None else f"a fitness of {fitness:.4f}"


Proposal: TypeAlias = str | Program
Proposer: TypeAlias = Callable[[ProposalRequest], Proposal | Iterable[Proposal] | None]


def collect_proposals(proposer: Proposer, request_json: str) -> list[str]:
    """Calls `proposer`, and returns the source of each program in its reply."""
    fields = json.loads(request_json)
    fields["best"] = [ScoredSource(**item) for item in fields["best"]]
    fields["feedback"] = [Feedback(**item) for item in fields["feedback"]]
    reply = proposer(ProposalRequest(**fields))
    if reply is None:
        return []
    sources = []
    for item in [reply] if isinstance(reply, Mapping) else convert_to_list(reply):
        if not isinstance(item, str | Program):
            raise TypeError(
                f"a proposer must return text, a list of texts or None, got {type(item).__name__}"
            )
        sources += _CODE_BLOCK.findall(str(item)) or [str(item)]
    return sources

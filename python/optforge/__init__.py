"""Discovers neural-network optimizers by evolving small programs.

>>> run = optforge.discover(data=frame, target="label")
>>> optimizer = run.best.to_torch()(model)

Invalid input raises `ValueError` or `TypeError`. `optforge.results` has the types of all results.
"""

from importlib.metadata import version

from . import results
from ._commands import ablate, compare, discover, evaluate, merge, search, simplify, tune, validate
from ._evaluator import Evaluator, Trial
from ._native import EvaluatorError
from ._program import Program
from ._proposer import ProposalRequest
from ._record import Result
from ._run import Run
from ._study import Study

__version__ = version("optforge")
__all__ = [
    "Evaluator",
    "EvaluatorError",
    "Program",
    "ProposalRequest",
    "Result",
    "Run",
    "Study",
    "Trial",
    "ablate",
    "compare",
    "discover",
    "evaluate",
    "merge",
    "results",
    "search",
    "simplify",
    "tune",
    "validate",
]

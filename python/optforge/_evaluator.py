"""The user's own training code as a task."""

import traceback
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, SupportsFloat, TypeAlias

from . import _native
from ._program import Program
from ._values import convert_argument


@dataclass(frozen=True)
class Trial:
    """One training run for an evaluator. Its result is the final loss: 0 or more, and lower is better."""

    program: Program
    #: The seed of the initial weights and the batch order. Programs are compared on shared seeds.
    seed: int
    #: The examples to compute the loss on. Only validation uses `"test"`.
    split: Literal["validation", "test"]
    #: For each step, the factor on the step size. Empty if the evaluator has no `steps`.
    schedule: Sequence[float] = field(repr=False)
    #: The evaluator's name.
    task: str
    _id: int = field(repr=False)

    @property
    def steps(self) -> int:
        """The number of steps to train for. It raises `ValueError` if the evaluator has no `steps`."""
        if not self.schedule:
            raise ValueError(
                "this evaluator has no steps; give it as optforge.Evaluator(function, steps=...)"
            )
        return len(self.schedule)

    def to_torch(self, model: Any, **options: Any) -> tuple[Any, Any]:
        """Returns the optimizer for `model`, and a scheduler that follows `schedule`. Step both at each step.

        Call `optimizer.eval()` before computing the loss, so that it is measured at the evaluation weights.
        The optimizer's constructor gets `options`, such as `roles=`, and `steps` as `total_steps=`.
        """
        from torch.optim.lr_scheduler import LambdaLR

        options.setdefault("total_steps", len(self.schedule) or None)
        optimizer = self.program.to_torch()(model, **options)
        schedule = self.schedule or [1.0]
        return optimizer, LambdaLR(optimizer, lambda step: schedule[min(step, len(schedule) - 1)])

    @staticmethod
    def _from_native(trial: _native.Trial) -> "Trial":
        return Trial(
            program=Program(trial.source),
            seed=trial.seed,
            split="test" if trial.is_test else "validation",
            schedule=trial.compute_schedule(),
            task=trial.task_name,
            _id=trial.id,
        )


LossFunction: TypeAlias = Callable[[Trial], SupportsFloat]


def format_exception(error: BaseException) -> str:
    """Returns the traceback of an evaluator's exception, as valid UTF-8."""
    return "".join(traceback.format_exception(error)).encode(errors="backslashreplace").decode()


class Evaluator:
    """Your training code as a task. Every argument that takes one also takes a bare function.

    `function` takes a `Trial` and returns its loss; omit it to use ask/tell. Give `steps` if it trains for
    `trial.steps` steps and follows `trial.schedule`: then programs get their schedules tuned, and `validate`
    measures speed-ups. A run identifies its evaluators by `name`, which defaults to the function's.
    """

    def __init__(
        self, function: LossFunction | None = None, *, steps: int | None = None, name: str | None = None
    ):
        if function is not None and not callable(function):
            raise TypeError(f"an evaluator must be a function of a Trial, got {type(function).__name__}")
        if steps is not None:
            steps = convert_argument("steps", steps)
            if type(steps) is not int:
                raise TypeError(f"steps= must be an integer, got {steps!r}")
            if not 0 < steps < 2**32:
                raise ValueError(f"steps= is {steps}; use 1 to {2**32 - 1}")
        self.function = function
        self.steps = steps
        self.name: str = convert_argument(
            "name", name or getattr(function, "__name__", "evaluator").strip("<>")
        )

    def _encode(self) -> dict[str, Any]:
        """Returns the JSON form of the library's `EvaluatorSpec`."""
        return {"name": self.name, "steps": self.steps}


Evaluators: TypeAlias = Evaluator | LossFunction | Sequence[Evaluator | LossFunction]


def convert_to_evaluators(value: Any) -> list[Evaluator]:
    """Returns the evaluators that a value of the type `Evaluators` stands for."""
    items = value if isinstance(value, list | tuple) else [value]
    if not items:
        raise ValueError("the list is empty; give at least one evaluator")
    return [item if isinstance(item, Evaluator) else Evaluator(item) for item in items]

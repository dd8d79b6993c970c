"""The evaluator of the stored runs in tests/fixtures. Their losses came from it, so it never changes."""

import math


def describe_trial(trial):
    """Returns a string that identifies the trial."""
    schedule_sum = sum(trial.schedule)
    return f"{trial.program.hash[:12]} {trial.seed} {trial.split} {trial.steps} {schedule_sum:.3f}"


def compute_loss(trial):
    """Returns a loss that depends on the program, the seed and the number of steps."""
    program_term = int(trial.program.hash[:4], 16) / 0x10000
    return (1 + program_term + 0.01 * (trial.seed % 7)) / math.sqrt(trial.steps)


def propose_programs(request):
    """Returns a valid and an invalid program that depend on the request's index."""
    return [
        f"def train(w, g, lr):\n    update = {name}(g) * {request.index + 1}e-3\n    return update"
        for name in ("sign", "nothing")
    ]

"""A search that also takes programs from a script: here, a few edits of the best program so far.

python examples/proposer.py runs/proposer 600

`str(request)` is a prompt, and code blocks are extracted from a reply. So a language model needs only
`proposer=lambda request: ask_model(str(request))`.
"""

import re
import sys

import optforge

#: Replacements for the update, which is `{0}`.
EDITS = [
    "{0} * max(sign({0} * g), 0) * 2",  # Moves only where the update and the gradient agree.
    "{0} * (1 + rms(w))",  # Takes larger steps in tensors with larger weights.
    "sign({0}) * rms({0})",  # Moves all entries of a tensor equally far.
]


def propose_edits(request: optforge.ProposalRequest) -> list[str]:
    for feedback in request.feedback:
        if feedback.error:
            print(f"rejected: {feedback.error}")
    best_source = request.best[0].source
    return [re.sub(r"return (\w+)", "return " + edit.format(r"\1"), best_source) for edit in EDITS]


run = optforge.search(
    suite="tiny", start="adamw", proposer=propose_edits, out=sys.argv[1], programs=int(sys.argv[2])
)
print(run)

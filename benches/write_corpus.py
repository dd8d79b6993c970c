"""Writes a text for the GPT suites: the Python source of the installed PyTorch and Transformers.

The files are shuffled, so that the held-out end of the text resembles the rest.

Usage: python benches/write_corpus.py corpus.txt
"""

import random
import sys
from importlib.metadata import files
from pathlib import Path

paths = sorted(
    Path(file.locate())
    for package in ("torch", "transformers")
    for file in files(package) or []
    if file.suffix == ".py"
)
random.Random(0).shuffle(paths)
with open(sys.argv[1], "w", encoding="utf-8") as corpus:
    for path in paths:
        corpus.write(path.read_text(encoding="utf-8", errors="replace"))

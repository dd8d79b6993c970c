"""Makes the data files that are built into the binary. See README.md for what it needs."""

import gzip
import re
import subprocess
from pathlib import Path

import nltk
import numpy as np
import rdata
from mnist1d.data import get_dataset_args, make_dataset
from numpy.typing import NDArray
from sklearn.datasets import load_digits

OUTPUT_DIRECTORY = Path(__file__).parent
FASHION_DIRECTORY = Path("/usr/share/datasets/fashion-mnist")
MLBENCH_DIRECTORY = Path("/usr/lib/R/site-library/mlbench/data")
BIERCE_PATH = Path("/usr/share/dictd/devil.dict.dz")
OPTICKS_PATH = Path("/usr/share/go-1.19/src/testdata/Isaac.Newton-Opticks.txt")

Array = NDArray[np.generic]


def save_arrays(name: str, x: Array, y: Array) -> None:
    np.savez_compressed(OUTPUT_DIRECTORY / f"{name}.npz", x=x, y=y.astype(np.uint8))


def save_text(name: str, text: str) -> None:
    """On one line, so that a model learns the language and not where lines were wrapped."""
    (OUTPUT_DIRECTORY / f"{name}.txt.gz").write_bytes(
        gzip.compress(" ".join(text.split()).encode("ascii"), mtime=0)
    )


def load_fashion(part: str, examples: slice, side: int) -> tuple[Array, Array]:
    """Images of Fashion-MNIST, averaged down to `side` pixels and 32 grey levels."""
    pixels = gzip.decompress((FASHION_DIRECTORY / f"{part}-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION_DIRECTORY / f"{part}-labels-idx1-ubyte.gz").read_bytes())
    pool = 28 // side
    images = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, side, pool, side, pool)
    x = np.round(images[examples].mean(axis=(2, 4)) * 31 / 255).astype(np.uint8)
    return x, np.frombuffer(labels, np.uint8, offset=8)[examples]


def load_uci(name: str, target: str) -> tuple[Array, Array]:
    table = rdata.read_rda(MLBENCH_DIRECTORY / f"{name}.rda", default_encoding="ascii")[name]
    return table.drop(columns=target).to_numpy(np.uint8), table[target].cat.codes.to_numpy()


def load_bible() -> str:
    """Genesis to Second Kings, without chapter headings and verse numbers."""
    text = subprocess.run(["bible", "-f", "gen1:1-2ki25:30"], check=True, capture_output=True, text=True)
    return " ".join(line.split(" ", 1)[1] for line in text.stdout.splitlines())


def load_bierce() -> str:
    text = gzip.decompress(BIERCE_PATH.read_bytes()).decode("ascii")
    return text[text.index("ABASEMENT, n.") :]


def load_austen() -> str:
    """Three novels without their title lines, and without the underscores that mark italics."""
    texts = [nltk.corpus.gutenberg.raw(f"austen-{title}.txt") for title in ["emma", "persuasion", "sense"]]
    return re.sub("[_\x1a]", "", " ".join(text.split("\n", 1)[1] for text in texts))


def load_opticks() -> str:
    """Lower-case words and stops only: a small alphabet keeps a tiny model fast."""
    text = OPTICKS_PATH.read_text(encoding="utf-8")
    return re.sub("[^a-z.,; ]", " ", text[text.index("My Design in this Book") :].lower())


def generate_mnist1d(count: int, seed: int) -> tuple[Array, Array]:
    """The published generator with its default settings, rounded to 1/16 of a deviation."""
    settings = get_dataset_args()
    settings.num_samples, settings.seed = count, seed
    data = make_dataset(settings)
    x = np.concatenate([data["x"], data["x_test"]])
    y = np.concatenate([data["y"], data["y_test"]])
    return np.clip(np.round(x * 16), -127, 127).astype(np.int8), y


def main() -> None:
    digits = load_digits()
    save_arrays("digits", digits.images.astype(np.uint8), digits.target)
    save_arrays("fashion7", *load_fashion("train", slice(0, 12_000), side=7))
    save_arrays("mnist1d", *generate_mnist1d(12_000, seed=42))
    save_text("opticks", load_opticks())

    save_arrays("fashion14", *load_fashion("train", slice(12_000, 32_000), side=14))
    save_arrays("mnist1d-large", *generate_mnist1d(40_000, seed=43))
    save_text("bierce", load_bierce())
    save_text("austen", load_austen())

    save_arrays("letters", *load_uci("LetterRecognition", "lettr"))
    save_arrays("landsat", *load_uci("Satellite", "classes"))
    save_arrays("fashion14-test", *load_fashion("t10k", slice(None), side=14))
    save_text("bible", load_bible())


if __name__ == "__main__":
    main()

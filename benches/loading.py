"""Times `optforge eval sgd --data FILE --steps 1 --seeds 1` and pandas or NumPy on one core.

The time of optforge is that of the whole process, which also groups, splits and scales the data, and
trains for one step. The time of the reference is that of one call, without the import. For a table, a
second reference also converts the frame to standardized numbers, as optforge must. It needs pandas and
pyarrow.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from csv import QUOTE_ALL
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd  # type: ignore[import-untyped]
from numpy.typing import NDArray

ROOT = Path(__file__).parent.parent
SAMPLE_ROW_COUNT = 500
WORDS = np.array(["red", "green", "blue", "amber", "violet", "light gray", "black", "white"])
CITIES = np.array(["Paris, France", "Austin, TX", 'the "Big Apple"', "Zürich", "Lima, Peru"])

Array = NDArray[Any]
ColumnGenerator = Callable[[np.random.Generator, int], Array]


def draw_floats(rng: np.random.Generator, row_count: int) -> Array:
    return rng.normal(size=row_count)


def draw_rounded(rng: np.random.Generator, row_count: int) -> Array:
    return draw_floats(rng, row_count).round(3)


def draw_incomplete(rng: np.random.Generator, row_count: int) -> Array:
    return np.where(rng.random(row_count) < 0.2, np.nan, draw_rounded(rng, row_count))


def draw_integers(rng: np.random.Generator, row_count: int) -> Array:
    return rng.integers(10 ** rng.integers(1, 6), size=row_count)


def draw_pixels(rng: np.random.Generator, row_count: int) -> Array:
    return rng.integers(256, size=row_count) * (rng.random(row_count) < 0.2)


def draw_words(rng: np.random.Generator, row_count: int) -> Array:
    return rng.choice(WORDS, size=row_count)


def draw_cities(rng: np.random.Generator, row_count: int) -> Array:
    return rng.choice(CITIES, size=row_count)


def draw_times(rng: np.random.Generator, row_count: int) -> Array:
    return rng.integers(1_500_000_000, 1_800_000_000, size=row_count).astype("datetime64[s]")


def draw_days(rng: np.random.Generator, row_count: int) -> Array:
    return draw_times(rng, row_count).astype("datetime64[D]")


def write_npz(frame: pd.DataFrame, path: Path) -> None:
    np.savez(path, x=np.ascontiguousarray(frame.iloc[:, :-1], np.float32), y=frame["label"])


def read_npz(path: Path) -> object:
    with np.load(path) as archive:
        return dict(archive)


def convert_to_features(frame: pd.DataFrame) -> Array:
    """Returns the columns as standardized float32 values, with dates as numbers and categories one-hot."""
    for name in frame.select_dtypes("str"):
        if frame[name].iloc[0][:4].isdigit():
            frame[name] = pd.to_datetime(frame[name], format="ISO8601").astype(np.int64)
    values: Array = pd.get_dummies(frame).to_numpy(np.float32)
    values = np.where(np.isnan(values), 0, values)
    values -= values.mean(axis=0)
    values /= values.std(axis=0)
    return values


def write_text(frame: pd.DataFrame, path: Path) -> None:
    frame.to_csv(path, sep=" ", index=False)


def read_text(path: Path) -> object:
    """Returns the token of each byte."""
    text = np.fromfile(path, np.uint8)
    return (np.cumsum(np.bincount(text) > 0, dtype=np.uint32) - 1)[text]


def create_csv_writer(**options: Any) -> Callable[[pd.DataFrame, Path], object]:
    return partial(pd.DataFrame.to_csv, index=False, **options)


WRITE_CSV = create_csv_writer()


@dataclass
class Case:
    """A kind of file: its columns, and how it is written and read."""

    columns: list[ColumnGenerator]
    suffix: str = ".csv"
    write: Callable[[pd.DataFrame, Path], object] = WRITE_CSV
    read: Callable[[Path], object] = pd.read_csv

    def create_file(self, path: Path, byte_count: float) -> None:
        """Writes about `byte_count` bytes, before any gzip compression."""
        sample_path = path.with_name(f"sample{self.suffix.removesuffix('.gz')}")
        self.write(self.create_frame(SAMPLE_ROW_COUNT), sample_path)
        row_count = round(SAMPLE_ROW_COUNT * byte_count / sample_path.stat().st_size)
        self.write(self.create_frame(row_count), path)

    def create_frame(self, row_count: int) -> pd.DataFrame:
        rng = np.random.default_rng(0)
        columns = {f"x{index}": draw(rng, row_count) for index, draw in enumerate(self.columns)}
        return pd.DataFrame(columns | {"label": rng.integers(3, size=row_count)})


MIXED: list[ColumnGenerator] = [draw_rounded, draw_floats, draw_integers, draw_incomplete, draw_words]
CASES = {
    "narrow": Case([draw_rounded] * 3),
    "3-digits": Case([draw_rounded] * 20),
    "17-digits": Case([draw_floats] * 20),
    "wide": Case([draw_rounded] * 1000),
    "integers": Case([draw_integers] * 20),
    "pixels": Case([draw_pixels] * 784),
    "categories": Case([*[draw_words] * 8, draw_rounded, draw_rounded]),
    "dates": Case([draw_days, draw_times, draw_rounded, draw_rounded]),
    "quoted": Case(
        [draw_cities, draw_rounded, draw_integers] * 3, write=create_csv_writer(quoting=QUOTE_ALL)
    ),
    "missing": Case([draw_incomplete] * 20, write=create_csv_writer(na_rep="NA")),
    "decimal-commas": Case(
        [draw_rounded] * 20,
        write=create_csv_writer(sep=";", decimal=","),
        read=partial(pd.read_csv, sep=";", decimal=","),
    ),
    "mixed": Case(MIXED * 3),
    "crlf": Case(MIXED * 3, write=create_csv_writer(lineterminator="\r\n")),
    "gzip": Case(MIXED * 3, ".csv.gz"),
    "parquet": Case(MIXED * 3, ".parquet", pd.DataFrame.to_parquet, pd.read_parquet),
    "npz": Case([draw_floats] * 100, ".npz", write_npz, read_npz),
    "text": Case([draw_words] * 12, ".txt", write_text, read_text),
}


def time_call(call: Callable[[], object]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def create_task_options(path: Path) -> list[str]:
    """Returns the options for one step on `path`. Text needs a transformer, and so a suite file."""
    if path.suffix != ".txt":
        return ["--data", str(path), "--steps", "1"]
    model = "Transformer(width: 16, blocks: 1, heads: 1, context: 8)"
    task = f'(name: "text", data: "{path.name}", model: {model}, batch: 8, steps: 1, scored_examples: 64)'
    suite = path.with_suffix(".ron")
    suite.write_text(f"(tasks: [{task}])")
    return ["--suite", str(suite)]


def measure_cells(case: Case, path: Path, binary: Path, repeat_count: int) -> str:
    """Returns the minimum time of optforge, and its ratios to those of reading and of also converting."""
    command = [str(binary), "eval", "sgd", *create_task_options(path), "--seeds", "1"]
    run_command = partial(subprocess.run, command, check=True, capture_output=True)
    calls: list[Callable[[], object]] = [run_command, partial(case.read, path)]
    if isinstance(case.read(path), pd.DataFrame):
        calls.append(lambda: convert_to_features(case.read(path)))
    seconds, *references = np.min([[time_call(call) for call in calls] for _ in range(repeat_count)], axis=0)
    ratios = [f"{seconds / reference:.2f}" for reference in references]
    return " | ".join([f"{1000 * seconds:.0f}", *ratios, ""][:3])


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"any of {', '.join(CASES)}")
    parser.add_argument("--megabytes", nargs="+", type=int, default=[1, 30], help="the file sizes")
    parser.add_argument("--repeats", type=int, default=3, help="the number of timings of each file")
    parser.add_argument("--binary", type=Path, default=ROOT / "target/release/optforge")
    parser.add_argument("--directory", type=Path, help="keeps the generated files for the next run")
    arguments = parser.parse_args()
    if unknown := set(arguments.cases) - set(CASES):
        parser.error(f"unknown cases {sorted(unknown)}; see --help")
    return arguments


def print_table(arguments: argparse.Namespace, directory: Path) -> None:
    titles = [title for size in arguments.megabytes for title in [f"{size} MB: ms", "reading", "converting"]]
    print(f"| file | {' | '.join(titles)} |\n{'|---' * (1 + len(titles))}|")
    for name in arguments.cases or CASES:
        case = CASES[name]
        row = []
        for size in arguments.megabytes:
            path = directory / f"{name}-{size}{case.suffix}"
            if not path.exists():
                case.create_file(path, size * 1e6)
            row.append(measure_cells(case, path, arguments.binary, arguments.repeats))
        print(f"| {name} | {' | '.join(row)} |", flush=True)


if __name__ == "__main__":
    arguments = parse_arguments()
    os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    print(f"pandas {pd.__version__}, NumPy {np.__version__}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as temporary_directory:
        print_table(arguments, arguments.directory or Path(temporary_directory))

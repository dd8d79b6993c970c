"""Texts and files of tokens, as the PyTorch back end reads them."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from optforge._torch.errors import InputError
from optforge._torch.examples import Examples
from optforge._torch.tokens import prepare_tokens
from optforge._torch.worker import open_array
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

TEXT = gzip.decompress((Path(__file__).parents[2] / "proxy_tasks/data/opticks.txt.gz").read_bytes()).decode()
TOKENS = np.random.default_rng(0).integers(1000, size=3000)


def prepare(name, content=None, tokenizer="bpe", cache="cache"):
    if content is not None:
        Path(name).write_bytes(content)
    request = {
        "path": name,
        "tokenizer": tokenizer,
        "vocabulary_size": 512,
        "partial_path": f"{cache}/partial",
    }
    return prepare_tokens(request)


def test_text_gives_the_same_tokens_however_it_was_saved():
    expected = prepare("clean.txt", TEXT.encode())
    assert expected["vocabulary_size"] == 512
    for name, content in [
        ("windows.TXT", TEXT.replace("\n", "\r\n").encode("utf-8-sig")),
        ("packed.txt.gz", gzip.compress(TEXT.encode())),
        ("no-extension", TEXT.encode()),
    ]:
        assert prepare(name, content, cache=f"cache-{name}")["digest"] == expected["digest"]


def test_chunks_give_the_tokens_of_the_whole_text_with_a_tokenizer_from_a_directory():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.train_from_iterator([TEXT], trainers.BpeTrainer(vocab_size=700, show_progress=False))
    expected = tokenizer.encode(TEXT).ids
    # Many saved tokenizers truncate.
    tokenizer.enable_truncation(128)
    Path("saved").mkdir()
    tokenizer.save("saved/tokenizer.json")
    stream = prepare("text.txt", TEXT.encode(), tokenizer="saved")
    assert len(TEXT) > 4 << 16 and open_array(stream["tokens"]).tolist() == expected
    assert stream["vocabulary_size"] == 704


def test_token_files_are_mapped_in_place():
    header = np.zeros(256, "<i4")
    header[:3] = 20240520, 1, len(TOKENS)
    np.save("wide.npy", TOKENS)
    Path("plain.bin").write_bytes(TOKENS.astype("<u2").tobytes())
    Path("header.bin").write_bytes(header.tobytes() + TOKENS.astype("<u2").tobytes())
    streams = [prepare(name) for name in ("wide.npy", "plain.bin", "header.bin")]
    assert len({stream["digest"] for stream in streams}) == 1 and not Path("cache").exists()
    for stream in streams:
        assert open_array(stream["tokens"]).tolist() == TOKENS.tolist() and stream["vocabulary_size"] == 1024


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("wide.bin", TOKENS.astype("<u4").tobytes(), "seem to be wider"),
        ("odd.bin", bytes(2001), "does not hold 16-bit"),
        ("cut.bin", np.array([20240520, 1, 9000, *[0] * 400], "<i4").tobytes(), "states 9000 tokens"),
        ("empty.npy", b"", "numpy.save"),
        ("utf16.txt", "a text".encode("utf-16"), "save it as UTF-8"),
        ("cut.txt.gz", gzip.compress(TEXT.encode())[:999], "cannot prepare"),
        ("rows.jsonl", b'{"text": "a"}', "not a plain text"),
        ("empty.txt", b"", "empty"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_unusable_file_is_refused_with_its_cause(name, content, expected):
    with pytest.raises(InputError, match=expected):
        prepare(name, content)


@pytest.mark.parametrize(
    ("array", "expected"),
    [(TOKENS.reshape(2, -1), "one axis"), (TOKENS * 1.0, "integers"), (TOKENS - 100, "token -100")],
)
def test_array_of_other_values_is_refused(array, expected):
    np.save("tokens.npy", array)
    with pytest.raises(InputError, match=expected):
        prepare("tokens.npy")


def test_windows_stay_in_their_split_and_an_epoch_has_each_once():
    task = {"name": "task", "batch": 3, "train_examples": None, "folds": None, "scored_examples": 99}
    ranges = {"train_range": {"start": 0, "end": 100}, "scored_range": {"start": 100, "end": 121}}
    examples = Examples({"task": task, "seed": 1, "input_shape": [10], **ranges}, {"tokens": np.arange(140)})
    batches = examples.draw_batches()
    inputs, labels = examples.gather_examples(np.concatenate([next(batches) for _ in range(3)]))
    assert sorted(inputs.flatten()) == list(range(90)) and (labels == inputs.flatten() + 1).all()
    assert examples.gather_examples(examples.select_scored_examples())[1].tolist() == list(range(101, 121))

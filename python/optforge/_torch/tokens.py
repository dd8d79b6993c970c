"""Turns a text into a file of tokens, and checks such files. Neither is read into memory as a whole."""

import gzip
import hashlib
import itertools
import re
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from tokenizers import Tokenizer, models, pre_tokenizers, trainers

from .errors import InputError

TRAINED_TOKENIZER = "bpe"
DEFAULT_VOCABULARY_SIZE = 8192
MAX_VOCABULARY_SIZE = 1 << 20
#: A vocabulary is padded to a multiple of this, which GPUs multiply faster.
VOCABULARY_ALIGNMENT = 64
CHUNK_CHARACTER_COUNT = 1 << 16
#: The chunks that are encoded in parallel.
BATCH_CHUNK_COUNT = 64
#: The chunks at the start of a text on which a tokenizer is trained.
TRAINING_CHUNK_COUNT = 512
SCAN_TOKEN_COUNT = 1 << 22
#: The first of the 256 integers in the header of llm.c's files, and the type of the tokens after it.
HEADER_DTYPES = {20240520: "<u2", 20240801: "<u4"}
HEADER_BYTES = 1024


def prepare_tokens(request: dict[str, Any]) -> dict[str, Any]:
    """Returns the JSON form of the library's `TokenStream`."""
    path = Path(request["path"])
    try:
        if path.suffix.lower() not in (".bin", ".npy"):
            tokens, vocabulary_size = _tokenize_text(path, request)
        elif request["tokenizer"] == TRAINED_TOKENIZER:
            tokens, vocabulary_size = _open_npy(path) if path.suffix.lower() == ".npy" else _open_bin(path), 0
        else:
            raise InputError("this file holds tokens, so it needs no tokenizer; omit `tokenizer`")
    except UnicodeError as error:
        raise InputError(f"the text is not UTF-8 ({error}); save it as UTF-8") from None
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(
            f"cannot prepare the tokens: {error}; check the file and the cache directory"
        ) from None
    digest = hashlib.sha256()
    for start in range(0, len(tokens), SCAN_TOKEN_COUNT):
        part = tokens[start : start + SCAN_TOKEN_COUNT]
        low, high = int(part.min()), int(part.max())
        if low < 0 or high >= MAX_VOCABULARY_SIZE:
            raise InputError(
                f"it has the token {low if low < 0 else high}; use 0 to {MAX_VOCABULARY_SIZE - 1}"
            )
        vocabulary_size = max(vocabulary_size, high + 1)
        digest.update(part.astype("<u4"))
    return {
        "tokens": {
            "path": str(tokens.filename),
            "offset": tokens.offset,
            "dtype": tokens.dtype.str,
            "shape": [len(tokens)],
        },
        "vocabulary_size": vocabulary_size + -vocabulary_size % VOCABULARY_ALIGNMENT,
        "digest": digest.hexdigest(),
    }


def _open_npy(path: Path) -> Any:
    try:
        tokens = np.lib.format.open_memmap(path, "r")
    except ValueError as error:
        raise InputError(f"cannot map the array: {error}; save the tokens with `numpy.save`") from None
    if tokens.ndim != 1 or tokens.dtype.kind not in "iu":
        raise InputError(
            f"the array has shape {tokens.shape} and type {tokens.dtype}; save one axis of integers"
        )
    return tokens


def _open_bin(path: Path) -> Any:
    byte_count = path.stat().st_size
    if byte_count <= HEADER_BYTES:
        raise InputError(f"the file has only {byte_count} bytes; give more tokens")
    magic, _, token_count = np.fromfile(path, "<i4", 3).tolist()
    if dtype := HEADER_DTYPES.get(magic):
        if byte_count != HEADER_BYTES + token_count * np.dtype(dtype).itemsize:
            raise InputError(
                f"the header states {token_count} tokens, but the file has {byte_count} bytes; copy it again"
            )
        return np.memmap(path, dtype, "r", HEADER_BYTES)
    if byte_count % 2:
        raise InputError(
            f"the file has {byte_count} bytes, so it does not hold 16-bit tokens; save them as .npy"
        )
    tokens = np.memmap(path, "<u2", "r")
    # Wider integers would be read as tokens with zeros between them.
    sample = tokens[:SCAN_TOKEN_COUNT]
    if sample[1::2].max() <= sample[::2].max() // 16 and np.mean(sample[1::2] == 0) > 0.5:
        raise InputError(
            "a .bin file holds 16-bit tokens, and these seem to be wider; save them with `numpy.save`"
        )
    return tokens


def _read_chunks(path: Path) -> Iterator[str]:
    """Cuts the text before runs of spaces, where tokenizers split it anyway."""
    open_file = gzip.open if path.suffix.lower() == ".gz" else open
    with open_file(path, "rt", encoding="utf-8-sig") as file:
        remainder = ""
        while text := file.read(CHUNK_CHARACTER_COUNT):
            match = re.match(r".*\S(?= )", text, re.DOTALL)
            end = match.end() if match else len(text)
            yield remainder + text[:end]
            remainder = text[end:]
        yield remainder


def _load_tokenizer(name: str) -> Any:
    path = Path(name)
    try:
        if path.exists():
            return Tokenizer.from_file(str(path / "tokenizer.json" if path.is_dir() else path))
        return Tokenizer.from_pretrained(name)
    # The library has no exception classes of its own.
    except Exception as error:
        raise InputError(
            f"cannot load the tokenizer `{name}`: {str(error).strip()}; "
            "give the name of a model on Hugging Face, or a directory with a tokenizer.json"
        ) from None


def _train_tokenizer(path: Path, vocabulary_size: int) -> Any:
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    if not len(alphabet) <= vocabulary_size <= MAX_VOCABULARY_SIZE:
        raise InputError(f"vocabulary is {vocabulary_size}; use {len(alphabet)} to {MAX_VOCABULARY_SIZE}")
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    trainer = trainers.BpeTrainer(vocab_size=vocabulary_size, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(list(itertools.islice(_read_chunks(path), TRAINING_CHUNK_COUNT)), trainer)
    return tokenizer


def _tokenize_text(path: Path, request: dict[str, Any]) -> tuple[Any, int]:
    """Returns the mapped tokens, which are cached by content, and the size of the tokenizer's vocabulary."""
    if path.is_dir() or Path(path.name.lower().removesuffix(".gz")).suffix not in ("", ".txt", ".md"):
        raise InputError(
            "this is not a plain text; give a .txt file, plain or gzipped, or tokens as .bin or .npy"
        )
    is_trained = request["tokenizer"] == TRAINED_TOKENIZER
    tokenizer = None if is_trained else _load_tokenizer(request["tokenizer"])
    vocabulary_size = request["vocabulary_size"] or DEFAULT_VOCABULARY_SIZE
    with path.open("rb") as file:
        key = hashlib.file_digest(file, "sha256")
    key.update((tokenizer.to_str() if tokenizer else str(vocabulary_size)).encode())
    # A trained tokenizer may have fewer tokens than were requested, so then the data decides.
    known_size = tokenizer.get_vocab_size() if tokenizer else 0
    dtype = "<u2" if (known_size or vocabulary_size) <= 1 << 16 else "<u4"
    partial_path = Path(request["partial_path"])
    cache_path = partial_path.with_name(f"{key.hexdigest()[:32]}.bin")
    if not cache_path.exists():
        _write_tokens(path, tokenizer or _train_tokenizer(path, vocabulary_size), dtype, partial_path)
        partial_path.replace(cache_path)
    return np.memmap(cache_path, dtype, "r"), known_size


def _write_tokens(text_path: Path, tokenizer: Any, dtype: str, output_path: Path) -> None:
    tokenizer.no_truncation()
    tokenizer.no_padding()
    output_path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    chunks = _read_chunks(text_path)
    with output_path.open("wb") as file:
        while batch := list(itertools.islice(chunks, BATCH_CHUNK_COUNT)):
            for encoding in tokenizer.encode_batch_fast(batch, add_special_tokens=False):
                file.write(np.array(encoding.ids, dtype).tobytes())
        if not file.tell():
            raise InputError("the text is empty")

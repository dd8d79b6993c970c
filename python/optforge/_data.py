"""Saves arrays and data frames as one file, which the Rust readers load with its types intact."""

import json
import numbers
import zipfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

import narwhals
import numpy as np
from numpy.typing import NDArray

#: From here on, float64 does not represent every integer.
_MAX_EXACT_INTEGER = 2**53
#: In an archive with an array of this name, NaN is a missing value instead of an error.
_MISSING_VALUE_MARKER = "nan_is_missing"
#: The name under which an array of groups is saved.
_GROUP_NAME = "given group"
_CHUNK_VALUE_COUNT = 1 << 20

_Role = Literal["data", "target", "index"]


@dataclass(frozen=True)
class SavedData:
    """A saved file, and the values of the options `target` and `group` that it needs, if any."""

    path: Path
    target: str | None
    group: str | None


@dataclass(frozen=True)
class _Column:
    """A column as `columns.json` describes it. If it has `texts`, `values` are indices into them."""

    name: str
    type: Literal["number", "date", "text", "category", "untyped", "unsupported"]
    #: NaN is a missing value.
    values: NDArray[Any]
    texts: list[str] | None = None
    role: _Role = "data"
    element_index: int | None = None


def save(data: Any, directory: Path, *, groups: Any = None, as_table: bool = False) -> SavedData:
    """Saves a frame or a pair `(x, y)` in `directory`.

    `groups` has one value for each example. With `as_table`, the columns of an array `x` are named
    by their indices.
    """
    is_pair = isinstance(data, tuple | list) and len(data) == 2
    inputs = data[0] if is_pair else data
    columns: list[_Column] | None
    if hasattr(inputs, "columns"):
        columns = _convert_frame(inputs) + _convert_index(inputs)
    elif is_pair:
        inputs = np.asanyarray(inputs)
        if inputs.ndim == 0:
            raise TypeError(f"x must be a dense array or a data frame, not {type(data[0]).__name__}")
        is_table = inputs.ndim <= 2 and (as_table or inputs.dtype.kind not in "biuf")
        columns = _convert_matrix(inputs) if is_table else None
    else:
        raise TypeError(f"data must be a file, a data frame or a pair (x, y), not {type(data).__name__}")

    targets = _convert_per_example(data[1], "y", len(inputs)) if is_pair else []
    group_columns = [] if groups is None else _convert_per_example(groups, "group", len(inputs))
    if len(group_columns) > 1:
        raise ValueError(f"group has {len(group_columns)} values for each example; give one")
    group_columns = [replace(column, name=_GROUP_NAME) for column in group_columns]
    path = directory / "data.npz"
    target_name = None
    with zipfile.ZipFile(path, "w") as archive:
        if columns is None:
            target_name = _write_arrays(archive, inputs, targets, group_columns)
        else:
            _check_target_is_not_a_feature(columns, targets)
            targets = [replace(column, role="target") for column in targets]
            _write_table(archive, columns + group_columns + targets, len(inputs))
    return SavedData(path, target_name, _GROUP_NAME if group_columns else None)


def _convert_frame(frame: Any) -> list[_Column]:
    table = narwhals.from_native(frame, eager_only=True)
    return [column for series in table.iter_columns() for column in _convert_series(series, str(series.name))]


def _convert_index(frame: Any) -> list[_Column]:
    """Converts the named levels of a pandas index, which may identify groups."""
    index = narwhals.maybe_get_index(narwhals.from_native(frame, eager_only=True))
    if index is None:
        return []
    columns = []
    for level, name in enumerate(index.names):
        if name is not None and name not in frame.columns:
            series = narwhals.from_native(index.get_level_values(level).to_series(), series_only=True)
            columns += _convert_series(series, str(name))
    return [replace(column, role="index") for column in columns]


def _convert_matrix(matrix: NDArray[Any]) -> list[_Column]:
    if matrix.dtype.names:
        return [column for name in matrix.dtype.names for column in _convert_array(matrix[name], name)]
    vectors = enumerate(matrix.reshape(len(matrix), -1).T)
    return [column for index, vector in vectors for column in _convert_array(vector, str(index))]


def _convert_per_example(values: Any, parameter: str, example_count: int) -> list[_Column]:
    """Converts the argument `parameter`: a frame, a series or an array with a row for each example."""
    wrapped = narwhals.from_native(values, allow_series=True, pass_through=True)
    if isinstance(wrapped, narwhals.DataFrame):
        columns = _convert_frame(values)
    elif isinstance(wrapped, narwhals.Series):
        columns = _convert_series(wrapped, str(wrapped.name or parameter))
    else:
        # NumPy would turn NaN among the strings of a list into the string "nan".
        array = np.array(values, object) if isinstance(values, list | tuple) else np.asanyarray(values)
        columns = _convert_array(np.atleast_1d(array), parameter)
    row_count = len(columns[0].values) if columns else 0
    if row_count != example_count:
        raise ValueError(f"x has {example_count} rows but {parameter} has {row_count}; give one for each row")
    return columns


def _convert_series(series: narwhals.Series[Any], name: str) -> list[_Column]:
    if isinstance(series.dtype, narwhals.Struct):
        fields = [field.name for field in series.dtype.fields]
        parts = [_convert_series(series.struct.field(field), f"{name}.{field}") for field in fields]
        return [column for part in parts for column in part]
    is_category = isinstance(series.dtype, narwhals.Categorical | narwhals.Enum)
    is_null = series.is_null().to_numpy()
    # With nulls, `to_numpy` would round integers to floats.
    has_nullable_integers = series.dtype.is_integer() and is_null.any()
    values = (series.fill_null(0) if has_nullable_integers else series).to_numpy()
    if is_category:
        return [replace(_convert_texts(values.tolist(), is_null, name), type="category")]
    return _convert_array(_mask_rows(values, is_null), name)


def _convert_array(array: NDArray[Any], name: str) -> list[_Column]:
    """Converts an array, which may be masked. One of more than one axis gives several columns."""
    if array.ndim > 1:
        elements = [_convert_array(element, name)[0] for element in array.reshape(len(array), -1).T]
        return [replace(element, element_index=index) for index, element in enumerate(elements)]
    is_null = np.ma.getmaskarray(array)
    values = np.ma.getdata(array)
    kind = values.dtype.kind
    if kind in "iu" and max(-int(values.min(initial=0)), int(values.max(initial=0))) >= _MAX_EXACT_INTEGER:
        # The digits keep large identifiers distinct.
        return [replace(_convert_texts(values.tolist(), is_null, name), type="untyped")]
    if kind in "biuf":
        return [_Column(name, "number", _fill_nulls(values, is_null))]
    if kind in "mM":
        origin = np.datetime64(0, "s") if kind == "M" else np.timedelta64(0, "s")
        return [_Column(name, "date", _fill_nulls((values - origin) / np.timedelta64(1, "s"), is_null))]
    if kind not in "OSTU":
        raise TypeError(f"{name} has dtype {values.dtype}; convert it to real numbers or strings")
    return _convert_objects(values.tolist(), is_null, name)


def _convert_objects(objects: list[Any], is_masked: NDArray[np.bool], name: str) -> list[_Column]:
    is_null = is_masked | np.array([_is_null(value) for value in objects], bool)
    present = [value for value, is_missing in zip(objects, is_null, strict=True) if not is_missing]
    types = set(map(type, present))
    if all(issubclass(one, numbers.Number | np.bool) for one in types):
        stacked = np.array(present)
        stacked = stacked.astype(float) if stacked.dtype == object else stacked
    elif any(issubclass(one, list | tuple | np.ndarray | Mapping) for one in types):
        try:
            stacked = np.array(present, float)
        except (TypeError, ValueError):
            return [_Column(name, "unsupported", np.full(len(objects), np.nan))]
    else:
        return [_convert_texts(objects, is_null, name)]
    array = np.zeros((len(objects), *stacked.shape[1:]), stacked.dtype)
    array[~is_null] = stacked
    return _convert_array(_mask_rows(array, is_null), name)


def _mask_rows(values: NDArray[Any], is_null: NDArray[np.bool]) -> NDArray[Any]:
    mask = np.broadcast_to(is_null.reshape(-1, *[1] * (values.ndim - 1)), values.shape)
    return np.ma.MaskedArray(values, mask)


def _is_null(value: Any) -> bool:
    """Whether `value` is None, NaN, or one of the missing values of NumPy and pandas."""
    if isinstance(value, numbers.Number | np.datetime64):
        return bool(value != value)
    return value is None or value is np.ma.masked or type(value).__name__ in ("NAType", "NaTType")


def _convert_texts(objects: Sequence[Any], is_null: NDArray[np.bool], name: str) -> _Column:
    index_by_text: dict[str, int] = {}
    values = np.full(len(objects), np.nan)
    for row in np.flatnonzero(~is_null).tolist():
        value = objects[row]
        text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
        values[row] = index_by_text.setdefault(text, len(index_by_text))
    return _Column(name, "text", values, list(index_by_text))


def _fill_nulls(values: NDArray[Any], is_null: NDArray[np.bool]) -> NDArray[Any]:
    return np.where(is_null, np.nan, values) if is_null.any() else values


def _check_target_is_not_a_feature(columns: Sequence[_Column], targets: Sequence[_Column]) -> None:
    columns_by_name = {column.name: column for column in columns if column.role == "data"}
    for target in targets:
        column = columns_by_name.get(target.name)
        if column and column.texts == target.texts and np.array_equal(column.values, target.values, True):
            raise ValueError(f"the column {column.name!r} of x equals y; remove it from x")


def _write_table(archive: zipfile.ZipFile, columns: Sequence[_Column], row_count: int) -> None:
    entries = [{key: value for key, value in vars(column).items() if key != "values"} for column in columns]
    archive.writestr(zipfile.ZipInfo("columns.json"), json.dumps(entries))
    with archive.open("values.npy", "w", force_zip64=True) as member:
        header = {"descr": "<f8", "fortran_order": False, "shape": (row_count, len(columns))}
        np.lib.format.write_array_header_1_0(member, header)
        chunk_row_count = _CHUNK_VALUE_COUNT // (len(columns) + 1) + 1
        for start in range(0, row_count if columns else 0, chunk_row_count):
            parts = [column.values[start : start + chunk_row_count] for column in columns]
            member.write(np.stack(parts, axis=1, dtype="<f8", casting="unsafe").tobytes())


def _write_arrays(
    archive: zipfile.ZipFile, inputs: NDArray[Any], targets: Sequence[_Column], groups: Sequence[_Column]
) -> str:
    """Writes an NPZ archive. Returns the name of the targets, which may determine their kind."""
    values = np.ma.getdata(inputs)
    if values.dtype.kind not in "biuf":
        values = np.stack([_decode_column(column) for column in _convert_array(inputs, "x")], axis=1)
        values = values.reshape(inputs.shape)
    elif np.ma.is_masked(inputs):
        values = _fill_nulls(values, np.ma.getmaskarray(inputs))
    arrays = {"x": values, _MISSING_VALUE_MARKER: np.array(True)}
    for column in groups:
        # An example with no group is a group of its own.
        indices = np.unique(column.values, return_inverse=True, equal_nan=False)[1]
        arrays[column.name] = indices
    target_name = "y" if targets[0].name.lower() in arrays else targets[0].name
    arrays[target_name] = np.stack([_decode_column(column) for column in targets], axis=1)
    for name, array in arrays.items():
        with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
            np.lib.format.write_array(member, array, allow_pickle=False)
    return target_name


def _decode_column(column: _Column) -> NDArray[Any]:
    """Returns numbers with NaN, or strings with "", for the missing values."""
    if column.type == "unsupported":
        raise ValueError(f"{column.name} holds lists that are not vectors of numbers with one length")
    if column.texts is None:
        return column.values
    indices: NDArray[np.intp] = np.nan_to_num(column.values, nan=len(column.texts)).astype(np.intp)
    if column.type == "untyped":
        return np.take(np.array([*column.texts, "nan"]).astype(float), indices)
    return np.take(np.array([*column.texts, ""]), indices)

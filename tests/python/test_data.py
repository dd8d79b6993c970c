"""The same data gives the same task as a frame, an array, a Parquet file or a CSV file."""

import datetime
import decimal
import subprocess
import sys

import numpy as np
import optforge
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

ROW_COUNT = 120
GENERATOR = np.random.default_rng(0)
X = GENERATOR.normal(size=(ROW_COUNT, 3))
Y = (X[:, 0] > 0).astype(int)
ROWS = np.arange(ROW_COUNT)


def compute_fitness(data, **options):
    return optforge.evaluate("adam", data=data, hidden=[4], steps=10, seeds=1, quiet=True, **options)[
        "fitness"
    ]


def create_mixed_frame():
    frame = pd.DataFrame(
        {
            "size": np.where(ROWS % 9 == 0, np.nan, X[:, 0]),
            "rooms": pd.array([None if row % 7 == 0 else row % 5 for row in ROWS], "Int64"),
            "color": [None if row % 11 == 0 else ["red", "green", "blue"][row % 3] for row in ROWS],
            "is_new": X[:, 1] > 0,
            "sold": pd.Timestamp("2024-01-01") + pd.to_timedelta(ROWS % 50, "h"),
            "owner_id": 2**60 + ROWS // 2,
        }
    )
    return frame.assign(label=[None if row % 13 == 0 else ["cat", "dog"][Y[row]] for row in ROWS])


def test_mixed_columns_give_one_task_in_every_container():
    frame = create_mixed_frame()
    frame.to_csv("table.csv", index=False)
    expected = compute_fitness("table.csv")
    inputs = frame.drop(columns="label")
    for data in [
        frame,
        frame.astype(object),
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"color": "category", "label": "category"}),
        frame.assign(sold=frame["sold"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")),
        frame.set_index("owner_id"),
        pd.read_csv("table.csv"),
        pl.from_pandas(frame),
        pa.Table.from_pandas(frame),
        (inputs, frame["label"]),
        (inputs, list(frame["label"])),
        (pl.from_pandas(inputs), pl.from_pandas(frame["label"])),
    ]:
        assert compute_fitness(data) == expected


@pytest.mark.parametrize("compression", ["snappy", "zstd", "gzip", "lz4"])
def test_parquet_files_give_the_task_of_their_frame(compression):
    frame = create_mixed_frame().rename(columns={"label": "animal"})
    expected = compute_fitness(frame)
    # pandas stores an index as the last column, which is not the default target.
    frame.set_axis(ROWS * ROWS).to_parquet("pandas.parquet", compression=compression, row_group_size=50)
    frame.set_index("owner_id").to_parquet("indexed.parquet", compression=compression)
    pl.from_pandas(frame).write_parquet("polars.parquet", compression=compression)
    table = pa.Table.from_pandas(frame.astype({"sold": "datetime64[ns]", "color": "category"}))
    pq.write_table(table, "nanoseconds.parquet", compression=compression, data_page_version="2.0")
    pq.write_table(table, "int96.parquet", compression=compression, use_deprecated_int96_timestamps=True)
    for name in ["pandas", "indexed", "polars", "nanoseconds", "int96"]:
        assert compute_fitness(f"{name}.parquet") == expected, name


def test_parquet_types_are_converted_to_their_numbers():
    values = np.round(X[:, 0] * 64) / 4
    days = GENERATOR.integers(0, 900, ROW_COUNT)
    unsigned = 2**32 - 1 - days * 4_000_000
    decimals = [decimal.Decimal(value) for value in values]
    dates = [datetime.date(1970, 1, 1) + datetime.timedelta(int(day)) for day in days]
    vectors = [None if row == 0 else list(X[row]) for row in ROWS]
    for column, numbers in [
        (pa.array(decimals, pa.decimal128(9, 2)), values),
        (pa.array(decimals, pa.decimal128(30, 4)), values),
        (pa.array(values.astype("f2")), values),
        (pa.array(unsigned, pa.uint32()), unsigned),
        (pa.array(dates), days * 86_400),
        (pa.array(vectors), np.where(ROWS[:, None] == 0, np.nan, X)),
        (pa.array(list(X), pa.list_(pa.float64(), 3)), X),
        (pa.array([dict(zip("abc", row, strict=True)) for row in X]), X),
    ]:
        table = pa.table({"a": column, "label": Y})
        pq.write_table(table, "table.parquet", store_decimal_as_integer=True)
        expected = compute_fitness((numbers.reshape(ROW_COUNT, -1), Y))
        assert compute_fitness("table.parquet") == expected, column.type
        assert compute_fitness(pl.from_arrow(table)) == expected, column.type


def test_ragged_lists_are_refused_until_they_are_dropped():
    frame = pd.DataFrame({"a": X[:, 0], "tags": [[1.0] * (1 + row % 3) for row in ROWS], "label": Y})
    frame.to_parquet("table.parquet")
    for data in [frame, "table.parquet"]:
        with pytest.raises(ValueError, match=r'"tags" holds lists.*drop'):
            compute_fitness(data)
        assert compute_fitness(data, drop="tags") == compute_fitness((X[:, :1], Y))


@pytest.mark.parametrize(
    "names", [["a", "A", "b", "B"], ["NA", "null", "None", "-"], ["1", "01", "1.0", "2"]]
)
def test_string_labels_are_literal(names):
    labels = np.array(names)[ROWS % 4]
    expected = compute_fitness((X, ROWS % 4))
    assert compute_fitness((X, labels)) == expected
    assert compute_fitness((pd.DataFrame(X), labels)) == expected


def test_strings_of_digits_and_categories_of_integers_are_categories():
    codes = GENERATOR.integers(0, 4, ROW_COUNT)
    frame = pd.DataFrame({"a": X[:, 0], "code": np.array(["w", "x", "y", "z"])[codes], "label": Y})
    expected = compute_fitness(frame)
    assert compute_fitness(frame.assign(code=codes.astype(str))) == expected
    assert compute_fitness(frame.assign(code=pd.Categorical(codes))) == expected


def test_missing_labels_are_dropped():
    is_missing = (ROWS % 5 == 4) | (ROWS == 1)
    labels = (ROWS % 2).astype(object)
    names = np.array(["cat", "dog"], object)[ROWS % 2]
    expected = compute_fitness((X[~is_missing], labels[~is_missing]))
    for y in [
        np.ma.MaskedArray(ROWS % 2, is_missing),
        np.ma.MaskedArray(names.astype(str), is_missing),
        np.where(is_missing, None, labels),
        np.where(is_missing, None, names),
        np.where(is_missing, np.nan, names).tolist(),
        np.where(is_missing, np.nan, names).astype(str),
        pd.Series(names, dtype="string").mask(is_missing),
        pd.Series(labels, dtype="Int64").mask(is_missing),
        pl.Series(np.where(is_missing, None, names).tolist()),
    ]:
        assert compute_fitness((X, y)) == expected
        assert compute_fitness((pd.DataFrame(X), y)) == expected


def test_masked_inputs_are_missing_values():
    mask = GENERATOR.random(X.shape) < 0.1
    expected = compute_fitness((pd.DataFrame(X).mask(mask), Y))
    assert compute_fitness((np.ma.MaskedArray(np.where(mask, -9999, X), mask), Y)) == expected
    assert compute_fitness((np.where(mask, None, X), Y)) == expected


def test_column_names_may_be_numbers():
    table = np.c_[Y, X]
    expected = compute_fitness((X, Y))
    assert compute_fitness(pd.DataFrame(table), target=0) == expected
    assert (
        compute_fitness(pd.DataFrame(table, columns=["400", "410", "420", "430"]), target="400") == expected
    )


def test_several_targets_work_with_frames():
    for y in [X[:, :2] * 2, np.eye(2)[Y]]:
        expected = compute_fitness((X, y))
        assert compute_fitness((pd.DataFrame(X), y)) == expected
        assert compute_fitness((pd.DataFrame(X), pd.DataFrame(y, columns=["u", "v"]))) == expected


def test_the_name_of_a_series_determines_its_kind():
    ages = pd.Series(18 + ROWS % 5, name="age")
    expected = compute_fitness((X, ages.to_numpy()), task="regression")
    assert compute_fitness((X, ages)) == compute_fitness((pd.DataFrame(X), ages)) == expected


def test_drop_and_group_name_columns_or_give_values():
    sites = ROWS % 12
    frame = pd.DataFrame(X).assign(site=sites, extra=X[:, 0], other=X[:, 1], label=Y)
    frame.to_csv("table.csv", index=False)
    expected = compute_fitness("table.csv", group="site", drop=["extra", "other"])
    assert expected != compute_fitness((X, Y))
    assert compute_fitness(frame, group="site", drop=("extra", "other")) == expected
    assert compute_fitness((X, Y), group=sites) == expected
    assert compute_fitness((pd.DataFrame(X), Y), group=[f"site {site}" for site in sites]) == expected
    assert compute_fitness((np.c_[X, sites, X[:, 0]], Y), group=3, drop=4) == expected


def test_invalid_arguments_are_refused():
    frame = pd.DataFrame(X).assign(label=Y)
    with pytest.raises(ValueError, match="'label' of x equals y"):
        compute_fitness((frame, frame["label"]))
    with pytest.raises(ValueError, match="120 rows but group has 5"):
        compute_fitness(frame, group=range(5))
    with pytest.raises(TypeError, match="group must name a column"):
        compute_fitness("table.csv", group=ROWS)


def test_object_arrays_in_a_file_are_refused_with_the_cause():
    np.savez("objects.npz", x=X, y=Y.astype(object))
    with pytest.raises(ValueError, match="array `y`: it has dtype object"):
        compute_fitness("objects.npz")


def test_pandas_frames_do_not_need_pyarrow():
    source = """
import sys
sys.modules["pyarrow"] = None
import optforge, pandas
frame = pandas.DataFrame({"a": [row / 7 for row in range(40)], "b": ["u", "v", None, "w"] * 10})
frame = frame.assign(c=pandas.Timestamp("2024-01-01"), label=["cat", "dog"] * 20)
print(optforge.evaluate("sgd", data=frame, steps=1, seeds=1, quiet=True)["fitness"])
"""
    assert np.isfinite(float(subprocess.check_output([sys.executable, "-c", source])))

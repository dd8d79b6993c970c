"""Files that NumPy itself wrote, in each common format, give the same fitness."""

import numpy as np

X = np.random.default_rng(0).integers(0, 100, (80, 6, 5, 3))
Y = np.arange(80) % 3


def test_dtypes_pairs_keras_archives_text_labels_and_idx_directories_are_equivalent(run_json, tmp_path):
    def compute_fitness(path):
        return run_json("optforge", "eval", "adamw", "--data", tmp_path / path, "--steps", "5", "--json")[
            "fitness"
        ]

    np.savez(tmp_path / "clean.npz", x=X, y=Y)
    expected = compute_fitness("clean.npz")
    for dtype in ["f2", ">f4", "f8", "i1", ">i2", "u2", "i4", "u8"]:
        np.savez_compressed(tmp_path / "typed.npz", x=X.astype(dtype), y=Y.astype(dtype))
        assert compute_fitness("typed.npz") == expected, dtype

    names = np.array(["cat", "horse", "ox"])[Y]
    np.savez(
        tmp_path / "keras.npz",
        x_train=X[:60],
        y_train=names[:60],
        x_test=X[60:],
        y_test=names[60:].astype("U9"),
    )
    np.save(tmp_path / "X_pixels.npy", np.asfortranarray(X))
    np.save(tmp_path / "y_pixels.npy", names.astype("S"))
    (tmp_path / "idx").mkdir()
    for part, rows in [("t10k", slice(20)), ("train", slice(20, None))]:
        for name, array in [("images-idx3", X[rows]), ("labels-idx1", Y[rows])]:
            header = bytes([0, 0, 8, array.ndim]) + np.array(array.shape, ">u4").tobytes()
            (tmp_path / f"idx/{part}-{name}-ubyte").write_bytes(header + array.astype("u1").tobytes())
    assert [compute_fitness(path) for path in ["keras.npz", "X_pixels.npy", "idx"]] == [expected] * 3

    # The values of a data frame are in column-major order.
    np.savez(tmp_path / "rows.npz", x=X.reshape(80, -1), y=X[:, 0, 0])
    np.savez(
        tmp_path / "columns.npz", x=np.asfortranarray(X.reshape(80, -1)), y=np.asfortranarray(X[:, 0, 0])
    )
    assert compute_fitness("columns.npz") == compute_fitness("rows.npz")

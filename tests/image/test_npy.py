"""Reading and writing .npy files, against NumPy."""

import numpy as np
import pytest
from support import BUILD, call


def copy(folder, shape, *sources, status=0):
    result = call(
        BUILD / "tests/image/copy-npy", folder / "out.npy", shape, *sources, status=status
    )
    if status == 0:
        return np.load(folder / "out.npy")
    assert not (folder / "out.npy").exists() and not list(folder.glob(".*"))
    return result.stderr


def save(folder, array, version=None, name="in.npy"):
    with open(folder / name, "wb") as file:
        np.lib.format.write_array(file, array, version)
    return folder / name


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize(
    "code", ["f2", "f4", "f8", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "b1"]
)
def test_every_type_survives(tmp_path, order, code):
    array = (np.arange(60).reshape(5, 3, 4) * 37).astype(order + code)
    result = copy(tmp_path, "-", save(tmp_path, array))
    assert result.dtype == np.dtype(code)
    assert np.array_equal(result, array)


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("shape", [(), (7,), (2, 1, 2, 1, 2, 1, 2, 3)])
def test_versions_and_ranks(tmp_path, version, shape):
    array = np.asarray(np.random.default_rng(0).random(shape))
    assert np.array_equal(copy(tmp_path, "-", save(tmp_path, array, version)), np.atleast_1d(array))


def test_every_half_becomes_its_float(tmp_path):
    halves = np.arange(65536, dtype=np.uint16).view(np.float16).reshape(4, -1)
    result = copy(tmp_path, "1x16384", save(tmp_path, halves))
    np.testing.assert_array_equal(result, halves.astype(np.float32), strict=True)


@pytest.mark.parametrize(
    ("stored", "model", "expected"),
    [
        ((6, 3, 4, 5), "1x3x4x5", (6, 3, 4, 5)),
        ((2, 32, 3, 4, 5), "32x3x4x5", (64, 3, 4, 5)),
        ((6, 1, 3, 4, 5), "1x3x4x5", (6, 3, 4, 5)),
        ((3, 4, 5), "1x3x4x5", (1, 3, 4, 5)),
        ((9, 4, 5), "1x3x4x5", (9, 4, 5)),
    ],
)
def test_doubles_are_fitted_to_a_model(tmp_path, stored, model, expected):
    array = np.random.default_rng(0).random(stored)
    result = copy(tmp_path, model, save(tmp_path, array))
    np.testing.assert_array_equal(result, array.astype(np.float32).reshape(expected), strict=True)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.zeros((3, 4)).T, "Fortran order"),
        (np.zeros((0, 4)), "no samples"),
        (np.zeros(3, np.complex64), "'<c8'"),
        (np.array([{}, []], object), "'|O'"),
        (np.zeros(3, [("a", "f4")]), "not plain numbers"),
        (np.zeros((1,) * 9), "over 8 axes"),
    ],
)
def test_other_arrays_are_refused(tmp_path, array, cause):
    message = copy(tmp_path, "-", save(tmp_path, array), status=1)
    assert "in.npy" in message and cause in message


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:40], "truncated"),
        (lambda data: b"", "not a .npy file"),
        (lambda data: b"PK\3\4" + data, ".npz"),
        (lambda data: data.replace(b"(3, 4)", b"(3,-4)"), "damaged"),
        (lambda data: data.replace(b"4), }" + b" " * 30, b"9" * 31 + b"), }"), "truncated"),
    ],
)
def test_damaged_files_are_refused(tmp_path, damage, cause):
    path = save(tmp_path, np.zeros((3, 4)))
    path.write_bytes(damage(path.read_bytes()))
    message = copy(tmp_path, "-", path, status=1)
    assert "in.npy" in message and cause in message


def test_samples_of_two_shapes_leave_no_file(tmp_path):
    sources = [save(tmp_path, np.zeros((2, size)), name=f"{size}.npy") for size in (4, 5)]
    assert "float64 1x4 and of float64 1x5" in copy(tmp_path, "-", *sources, status=1)
    assert "no samples" in copy(tmp_path, "-", status=1)

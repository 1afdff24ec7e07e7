"""Streaming statistics against NumPy, and their files."""

import library
import numpy as np
import pytest
from library import GLib, QCore
from networks import Net, noise

EVERY_TENSOR = QCore.Needs.EVERY_TENSOR


def network(folder, channels=3, seed=0):
    net = Net("N", channels, "H", "W", seed=seed)
    y = net.op("Relu", net.conv("x", channels, 8, 3, name="first"), name="relu")
    y = net.conv(y, 8, 8)
    net.conv(net.op("Mul", y, net.op("Sigmoid", y)), 8, 2)
    return net.save(folder)


def varied(count, channels=3):
    """Samples whose magnitudes differ so much that the bins must widen many times."""
    x = noise(count, channels, 11, 13) * np.float32(np.logspace(-4, 2, count)).reshape(-1, 1, 1, 1)
    return np.where(noise(*x.shape, seed=1) > 1, np.float32(0), x)


def saved(model, path):
    model.get_statistics().save(str(path))
    return path


@pytest.mark.parametrize("channels", [1, 3, 16, 37, 700])
def test_against_numpy(channels, tmp_path):
    x = varied(7, channels)
    model = library.calibrate(network(tmp_path, channels), x)
    seen = model.get_statistics().get_distribution("x")

    assert seen.get_range() == (x.min(), x.max())
    assert (seen.get_count(), seen.get_zeros()) == (x.size, (x == 0).sum())
    assert seen.get_mean_peak() == pytest.approx(np.abs(x).max((1, 2, 3)).mean())
    counts, start, width = seen.get_histogram()
    assert np.abs(x).max() / width >= 4096
    expected = np.bincount(np.int64(np.floor(np.float64(x[x != 0]) / width) - start / width))
    assert np.array_equal(counts, expected)
    for channel in range(channels):
        low, high, mean = seen.get_channel(channel)
        assert (low, high) == (x[:, channel].min(), x[:, channel].max())
        assert mean == pytest.approx(np.float64(x[:, channel]).mean(), abs=1e-5)


def test_order_threads_and_shards_give_the_same_file(tmp_path):
    model, x = network(tmp_path), varied(24)
    x[0] = 0
    whole = saved(library.calibrate(model, x, threads=1), tmp_path / "whole.qcal").read_bytes()
    backwards = saved(library.calibrate(model, x[::-1], threads=4), tmp_path / "backwards.qcal")
    assert backwards.read_bytes() == whole

    for i, part in enumerate(np.split(x, [1, 10])):
        saved(library.calibrate(model, part), tmp_path / f"shard{i}.qcal")
    merged = QCore.Statistics.load([str(tmp_path / "shard*.qcal"), str(tmp_path / "shard1.qcal")])
    merged.save(str(tmp_path / "merged.qcal"))
    assert (tmp_path / "merged.qcal").read_bytes() == whole


def test_observing_every_tensor_changes_no_model(tmp_path):
    model, x = network(tmp_path), varied(8)
    usual, every = library.calibrate(model, x), library.calibrate(model, x, needs=EVERY_TENSOR)
    assert usual.get_statistics().get_distribution("first") is None
    assert every.get_statistics().get_distribution("first").get_range()[0] < 0

    a, b = (
        library.save(library.quantize(m), tmp_path / n)
        for m, n in ((usual, "a.onnx"), (every, "b.onnx"))
    )
    assert a.read_bytes() == b.read_bytes()


def test_two_sizes_in_either_order(tmp_path):
    model, files = library.load(network(tmp_path)), []
    samples = [noise(1, 3, 6, 6), noise(1, 3, 20, 9)]
    for order in (samples, samples[::-1]):
        calibrator = QCore.Calibrator.new(model, None, 2, QCore.Needs.USUAL)
        for x in order:
            calibrator.push([library.to_tensor(x)], None)
        path = library.save(library.quantize(calibrator.snapshot(None)), tmp_path / "int8.onnx")
        files.append(path.read_bytes())
    assert files[0] == files[1]
    assert library.run(path, noise(2, 3, 5, 17))[0].shape == (2, 2, 5, 17)


def test_nan_names_the_first_tensor_and_frame(tmp_path):
    net = Net(1, 3, 4, 4)
    net.conv(net.op("Div", 1.0, "x", name="inverse"), 3, 2)
    x = np.ones((9, 3, 4, 4), np.float32)
    x[[4, 5, 8], 1, 2, 2] = 0
    with pytest.raises(library.Error, match="on sample 5: tensor 'inverse' holds NaN or infinity"):
        library.calibrate(net.save(tmp_path), x, threads=4)


def test_another_models_statistics_are_refused(tmp_path):
    x = varied(2)
    first = saved(library.calibrate(network(tmp_path), x), tmp_path / "first.qcal")
    other = library.calibrate(network(tmp_path, seed=1), x)
    with pytest.raises(library.Error, match="first.qcal was made for a different model"):
        other.with_statistics(QCore.Statistics.load([str(first)]))
    with pytest.raises(library.Error, match="first.qcal and .*other.qcal .* different models"):
        QCore.Statistics.load([str(first), str(saved(other, tmp_path / "other.qcal"))])


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a .qcal file"),
        (lambda data: data[:20], "truncated"),
        (lambda data: data[:-1], "truncated"),
        (lambda data: data[:8] + b"\2" + data[9:], "version 2 needs a newer qcore"),
        (lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "checksum"),
    ],
)
def test_damaged_files(damage, cause, tmp_path):
    path = saved(library.calibrate(network(tmp_path), varied(2)), tmp_path / "bad.qcal")
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(library.Error, match=f"bad.qcal: .*{cause}"):
        QCore.Statistics.load([str(path)])


def checksum(data):
    """As docs/calibration.md gives it."""

    def mix(state, word):
        state = (state ^ int(word)) * 0x9E3779B97F4A7C15 % 2**64
        return state ^ state >> 29

    words = np.frombuffer(data + bytes(32 - len(data) % 32), "<u8")
    result = mix(0, len(data))
    for lane in range(4):
        state = lane + 1
        for word in words[lane::4]:
            state = mix(state, word)
        result = mix(result, state)
    return result


def test_an_unknown_section_is_skipped(tmp_path):
    path = saved(library.calibrate(network(tmp_path), varied(2)), tmp_path / "plain.qcal")
    data, kind = path.read_bytes(), GLib.VariantType("a(sv)")
    sections = GLib.Variant.new_from_bytes(kind, GLib.Bytes.new(data[32:]), False)
    children = [sections.get_child_value(i) for i in range(sections.n_children())]
    children.insert(1, GLib.Variant("(sv)", ("future", GLib.Variant("ai", [1, 2]))))
    body = GLib.Variant.new_array(None, children).get_data_as_bytes().get_data()
    (tmp_path / "later.qcal").write_bytes(
        data[:16] + np.uint64([len(body), checksum(body)]).tobytes() + body
    )

    QCore.Statistics.load([str(tmp_path / "later.qcal")]).save(str(tmp_path / "again.qcal"))
    assert (tmp_path / "again.qcal").read_bytes() == data

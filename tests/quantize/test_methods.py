"""Each method's range, against the same definition applied to the raw values."""

import library
import numpy as np
import pytest
from library import QCore
from networks import Net

METHODS = ["auto", "minmax", "percentile", "kl", "mse"]
RANDOM = np.random.default_rng(0)
LAPLACE = np.float32(RANDOM.laplace(0.5, 1, 400_000))


def choose(method, values, folder, steps=255, symmetric=False):
    net = Net(1, 1, 1, len(values))
    net.conv("x", 1, 1)
    model = library.calibrate(net.save(folder), np.float32(values).reshape(1, 1, 1, -1))
    seen = model.get_statistics().get_distribution("x")
    return QCore.Observer.find(method).choose_range(seen, steps, symmetric)


def test_minmax(tmp_path):
    assert choose("minmax", LAPLACE, tmp_path) == (LAPLACE.min(), LAPLACE.max())


def test_percentile(tmp_path):
    both = choose("percentile:99.9", LAPLACE, tmp_path)
    assert both == pytest.approx(np.percentile(LAPLACE, [0.05, 99.95]), abs=0.02)
    _, high = choose("percentile:99", LAPLACE, tmp_path, symmetric=True)
    assert high == pytest.approx(np.percentile(np.abs(LAPLACE), 99), abs=0.005)
    positive = LAPLACE.clip(0)
    assert choose("percentile:99", positive, tmp_path) == pytest.approx(
        (0, np.percentile(positive, 99)), abs=0.005
    )


@pytest.mark.parametrize("steps", [15, 255])
def test_mse_is_as_good_as_a_search(steps, tmp_path):
    values = LAPLACE[:50_000]

    def error(low, high):
        step = (high - low) / steps
        return np.mean((low + np.round((values.clip(low, high) - low) / step) * step - values) ** 2)

    shares = np.linspace(0.2, 1, 17)
    best = min(error(a * values.min(), b * values.max()) for a in shares for b in shares)
    assert error(*choose("mse", values, tmp_path, steps)) < 1.05 * best


def test_auto_lies_between_mse_and_minmax(tmp_path):
    (_, tight), (_, auto) = (choose(method, LAPLACE, tmp_path) for method in ("mse", "auto"))
    assert tight < auto < LAPLACE.max()


def test_kl_finds_the_least_divergence(tmp_path):
    # Even quantiles of an exponential distribution, so that no sampling noise moves the minimum.
    values, levels = np.float32(-np.log(np.linspace(0, 1, 4_000_001)[1:] * 0.99999 + 1e-5)), 16
    counts, edges = np.histogram(values, 1024, (0, values.max()))

    def divergence(kept):
        p, groups = np.float64(counts[:kept]), np.arange(kept) * levels // kept
        q = (np.bincount(groups, p) / np.bincount(groups, p > 0).clip(1))[groups] * (p > 0)
        p[-1] += counts[kept:].sum()
        p, q = p[q > 0] / p.sum(), q[q > 0] / q.sum()
        return np.sum(p * np.log(p / q))

    def clipped_energy(kept):
        return np.sum((values - edges[kept]).clip(0) ** 2) / np.sum(values**2)

    allowed = [k for k in range(256, 1025, 4) if counts[k - 1] and clipped_energy(k) <= 0.002]
    chosen = np.searchsorted(edges, choose("kl", values, tmp_path, levels - 1)[1])
    assert chosen == pytest.approx(min(allowed, key=divergence), rel=0.05)


@pytest.mark.parametrize("method", METHODS)
def test_rare_peaks_survive(method, tmp_path):
    values = np.concatenate([RANDOM.random(199_800), RANDOM.normal(20, 0.5, 200)])
    assert choose(method, values, tmp_path)[1] > 19


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("value", [0, 1e-42, 1e-5, -3, 60000, 3e38])
def test_one_value_keeps_its_place(method, symmetric, value, tmp_path):
    net = Net(1, 1, 1, 100)
    net.op("Relu", "x")
    model = library.calibrate(net.save(tmp_path), np.full((1, 1, 1, 100), value, np.float32))
    seen = model.get_statistics().get_distribution("x")
    low, high = QCore.Observer.find(method).choose_range(seen, 255, symmetric)
    assert (low if value < 0 else high) == pytest.approx(value, rel=1e-3, abs=1e-30)


@pytest.mark.parametrize(
    ("method", "message"),
    [
        (
            "entropy",
            "unknown method 'entropy'; the known ones are auto, minmax, percentile, kl, mse",
        ),
        ("percentile:0.999", "above 50"),
        ("percentile:99,9", "as in percentile:99.99"),
        ("minmax:3", "nothing may follow"),
    ],
)
def test_wrong_names(method, message):
    with pytest.raises(library.Error, match=message):
        QCore.Quantizer(method=method).check(None)

"""What earlier versions offered and wrote still works. Never rewrite a folder under stored/."""

import gzip
from pathlib import Path

import numpy as np
import pytest
from exports import constants
from release import interface
from support import BUILD, qcore, qcore_json

each_version = pytest.mark.parametrize(
    "stored", sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda path: path.name
)


def test_nothing_public_has_gone():
    offered, promised = interface.offered(), interface.promised()

    assert {"symbol", "pad", "property", "flag"} <= {line.split()[0] for line in promised}
    assert sorted(promised - offered) == []
    assert sorted(offered - promised) == [], "add these with interface.py, or make them private"


def test_only_our_prefix_is_exported():
    modules = list((BUILD / "libqcore" / "qcore-1.0").glob("*.so"))
    plugin = BUILD / "plugins" / "gstreamer" / "libgstqcore.so"

    assert modules
    for library in interface.LIBRARIES + modules:
        assert [name for name in interface.exported(library) if not name.startswith("qc_")] == []
    # GStreamer finds a plugin by these names.
    assert interface.exported(plugin) == {"gst_plugin_qcore_get_desc", "gst_plugin_qcore_register"}


@each_version
def test_a_stored_model_gives_its_stored_outputs(stored, tmp_path):
    qcore("run", stored / "net.int8.onnx", stored / "photos", "-o", tmp_path)

    assert np.array_equal(np.load(tmp_path / "output_0.npy"), np.load(stored / "output_0.npy"))


@each_version
def test_stored_statistics_give_the_stored_scales(stored, tmp_path):
    out, saved = tmp_path / "out.onnx", tmp_path / "net.qcal"
    saved.write_bytes(gzip.decompress((stored / "net.qcal.gz").read_bytes()))
    job = "quantize", stored / "net.onnx", "--calibration", saved, "-o", out
    qcore(*job, "--method=minmax")
    now, then = (qcore_json("inspect", path) for path in (out, stored / "net.int8.onnx"))
    scales = {k: v for k, v in constants(stored / "net.int8.onnx").items() if k.endswith("_scale")}

    assert (now["samples"], now["preprocess"]) == (then["samples"], then["preprocess"])
    assert len(scales) > 4
    for name, scale in scales.items():
        assert constants(out)[name] == pytest.approx(scale, rel=1e-3)
    assert not any("too few" in text for text in qcore_json(*job, "--effort=high")["warnings"])

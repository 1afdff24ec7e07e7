"""The checkout's module finds the build tree's library by its name, once that is loaded."""

import ctypes

import pytest
import samples
from support import BUILD

ctypes.CDLL(str(BUILD / "python" / "native" / "libqcore-python.so"))


@pytest.fixture(scope="session")
def net(tmp_path_factory):
    return samples.classifier(tmp_path_factory.mktemp("net") / "net.onnx")


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    return samples.photos(tmp_path_factory.mktemp("data") / "photos", 24)


@pytest.fixture(scope="session")
def x(photos):
    return samples.default_tensors(photos).copy()

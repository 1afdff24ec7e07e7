"""How a session takes tensors."""

import library
import numpy as np
import pytest
from networks import Net, noise
from support import ort_run, ort_session, relative_error


def convolution(folder, *shape):
    net = Net(*shape)
    net.op("Relu", net.conv("x", 3, 4, 3))
    return net.save(folder)


def test_sizes_change_from_call_to_call(tmp_path):
    model = convolution(tmp_path, "N", 3, "H", "W")
    session = library.QCore.Session.new(library.load(model), None, 2)
    for size in (5, 9, 6, 7, 8, 5):
        x = noise(2, 3, size, size + 1)
        (y,) = session.run([library.to_tensor(x)])
        assert relative_error(library.to_array(y), ort_run(model, x)[0]) < 1e-5


@pytest.mark.parametrize("shape", [(3, 4, 4), (1, 3, 4, 4), (1, 1, 3, 4, 4)])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_one_sample_in_any_form(shape, dtype, tmp_path):
    model, x = convolution(tmp_path, 1, 3, 4, 4), np.arange(48).reshape(1, 3, 4, 4)
    (y,) = library.run(model, x.reshape(shape).astype(dtype))
    assert relative_error(y, ort_run(model, np.float32(x))[0]) < 1e-5


def test_a_batch_whose_samples_meet(tmp_path):
    net = Net(4, 3, 4, 4)
    y = net.conv("x", 3, 2)
    net.op("Add", y, net.op("ReduceMax", y, axes=[0]))
    model, x = net.save(tmp_path), noise(4, 3, 4, 4)
    session = ort_session(model)

    assert relative_error(library.run(model, x)[0], session.run(None, {"x": x})[0]) < 1e-5
    # One image fills the batch with copies of itself; any other part of a batch is refused.
    alone = session.run(None, {"x": x[[0] * 4]})[0][:1]
    assert relative_error(library.run(model, x[:1])[0], alone) < 1e-5
    assert library.calibrate(model, x[:1]).get_n_samples() == 1
    with pytest.raises(library.Error, match="takes samples of shape 4x3x4x4"):
        library.run(model, x[:3])


def test_the_wrong_shape_is_named(tmp_path):
    with pytest.raises(library.Error, match="net.onnx: input 'x' takes .* 1x3x4x4, .* 1x4x4x3"):
        library.run(convolution(tmp_path, 1, 3, 4, 4), noise(1, 4, 4, 3))


def test_input_shape_chooses_a_size_but_the_export_stays_dynamic(tmp_path):
    model = library.load(convolution(tmp_path, "N", 3, "H", "W"))
    with pytest.raises(library.Error, match="set input-shape"):
        library.steps(model)
    with pytest.raises(library.Error, match="1x1x8x8 does not fit input 'x'"):
        model.with_input_shape("1x1x8x8")

    sized = model.with_input_shape("x:1x3x8x6")
    assert sized.get_output(0).get_dims() == [1, 4, 8, 6]
    assert sum(step["macs"] for step in library.steps(sized)) == 8 * 6 * 4 * 27
    exported = library.load(library.save(sized, tmp_path / "out.onnx"))
    assert exported.get_input(0).get_dims() == [-1, 3, -1, -1]

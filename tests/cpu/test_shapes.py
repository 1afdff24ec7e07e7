"""One session's plans for many shapes share their packed weights and their working memory."""

import resource
from concurrent.futures import ThreadPoolExecutor

import library
import numpy as np
from networks import Net, noise
from support import ort_run, relative_error


def open_session(model):
    session = library.QCore.Session.new(library.load(model), "cpu", 1)
    return lambda x: library.to_array(session.run([library.to_tensor(x)])[0])


def recogniser(folder, classes=40):
    """Its 3x3 layer changes kernel with the width, and lowering transposes its last weights."""
    net = Net("N", 3, 8, "W")
    y = net.op("Relu", net.conv(net.op("Relu", net.conv("x", 3, 64, 3)), 64, 64, 3))
    y = net.conv(net.conv(y, 64, 64, 3, group=64), 64, 64, 7, group=64)
    columns = net.op("Transpose", net.op("ReduceMean", y, axes=[2], keepdims=0), perm=[0, 2, 1])
    net.op("MatMul", columns, net.weights(64, classes))
    return library.quantize(net.save(folder), noise(4, 3, 8, 20))


def test_many_widths_on_several_threads_give_what_a_new_session_does(tmp_path):
    model = recogniser(tmp_path)
    inputs = [noise(1, 3, 8, width) for width in [*range(1, 80), 9, 1, 50]]

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(open_session(model), inputs))
    for x, y in zip(inputs, results, strict=True):
        assert y.tobytes() == open_session(model)(x).tobytes()


def test_weights_that_depend_on_the_shape_are_not_shared(tmp_path):
    net = Net(1, 4, 4, "W")
    width = net.op("Cast", net.op("Gather", net.op("Shape", "x"), 3), to=1)
    net.op("Conv", "x", net.op("Mul", net.weights(4, 4, 1, 1), width))
    model = net.save(tmp_path)
    run = open_session(model)

    for x in (noise(1, 4, 4, width) for width in (5, 6, 7, 5)):
        assert relative_error(run(x), ort_run(model, x)[0]) < 1e-5


def test_more_widths_take_no_more_copies_of_the_weights(tmp_path):
    def resident():
        with open("/proc/self/statm") as statm:
            return int(statm.read().split()[1]) * resource.getpagesize()

    classes = 30_000
    run = open_session(recogniser(tmp_path, classes))
    for width in (40, 39):
        run(np.zeros((1, 3, 8, width), np.float32))
    before = resident()
    for width in range(38, 8, -1):
        run(np.zeros((1, 3, 8, width), np.float32))
    assert resident() - before < 15 * 64 * classes

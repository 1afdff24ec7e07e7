"""Drives the graph library through graph-tool."""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper
from support import BUILD, call, ort_session, relative_error

TOOL = BUILD / "tests" / "graph" / "graph-tool"


class Tool:
    def __init__(self, folder):
        self.folder = folder
        self.source = folder / "model.onnx"
        self.result = folder / "result.onnx"

    def call(self, model, *steps, **options):
        """Reads a model, given as a path or a message, and takes the steps."""
        if isinstance(model, onnx.ModelProto):
            self.source.write_bytes(model.SerializeToString())
            model = self.source
        return call(TOOL, "read", model, *steps, **options)

    def error(self, model, *steps):
        return self.call(model, "optimize", *steps, status=1).stderr

    def operators(self):
        return call(TOOL, "operators").stdout.split()[1::2]

    def feed(self, inputs):
        for i, array in enumerate(inputs):
            header = " ".join(map(str, [array.dtype.name, *array.shape])) + "\n"
            (self.folder / f"input_{i}").write_bytes(header.encode() + array.tobytes())

    def fetch(self):
        outputs = []
        while (path := self.folder / f"output_{len(outputs)}").exists():
            header, elements = path.read_bytes().split(b"\n", 1)
            dtype, *sizes = header.decode().split()
            outputs.append(np.frombuffer(elements, dtype).reshape([int(size) for size in sizes]))
            path.unlink()
        return outputs

    def run(self, model, inputs, *steps):
        self.feed(inputs)
        self.call(model, "optimize", *steps, "run", self.folder)
        return self.fetch()

    def describe(self, model, *steps):
        """Each value's shape and layout by name, and the checkers' lines."""
        text = self.call(model, *steps, "describe").stdout
        lines = [line.split("\t") for line in text.splitlines()]
        values = {line[1]: (line[2], line[3]) for line in lines if line[0] == "value"}
        return values, [line for line in lines if line[0] != "value"]

    @staticmethod
    def reference(model, inputs):
        session = ort_session(model, threads=1)
        names = [port.name for port in session.get_inputs()]
        return session.run(None, dict(zip(names, inputs, strict=True)))

    @staticmethod
    def noise(model, size=2):
        """Seeded inputs for a model, with `size` for every dynamic size."""
        random = np.random.default_rng(0)
        weights = {tensor.name for tensor in model.graph.initializer}
        types = [port.type.tensor_type for port in model.graph.input if port.name not in weights]
        return [
            random.standard_normal(
                [dim.dim_value if dim.dim_value > 0 else size for dim in kind.shape.dim]
            ).astype(helper.tensor_dtype_to_np_dtype(kind.elem_type))
            for kind in types
        ]

    def check(self, model, inputs=None, *steps, tolerance=1e-5):
        """Optimises a model, and returns the export.

        Our run of it and ONNX Runtime's must both equal ONNX Runtime's run of the original. The
        export must be valid, keep its ports' names, and be left alone by a second pass.
        """
        inputs = self.noise(model) if inputs is None else inputs
        expected = self.reference(model, inputs)
        actual = self.run(model, inputs, *steps, "write", self.result)
        export = onnx.load(self.result)
        onnx.checker.check_model(export, full_check=True)
        for outputs in actual, self.reference(export, inputs):
            for output, wanted in zip(outputs, expected, strict=True):
                assert output.dtype == wanted.dtype
                assert relative_error(output.astype(float), wanted.astype(float)) <= tolerance

        original = model if isinstance(model, onnx.ModelProto) else onnx.load(model)
        assert [p.name for p in export.graph.output] == [p.name for p in original.graph.output]
        assert {p.name for p in export.graph.input} <= {p.name for p in original.graph.input}
        again = self.folder / "again.onnx"
        self.call(self.result, "optimize", "write", again)
        assert again.read_bytes() == self.result.read_bytes()
        return export

    @staticmethod
    def parse(text, opset=13, **constants):
        """A model from ONNX's text form. A constant given as a tuple is noise of that shape."""
        header = f'<ir_version: 10, opset_import: ["": {opset}, "com.microsoft": 1]>'
        model = onnx.parser.parse_model(f"{header} test {text}")
        random = np.random.default_rng(1)
        for name, value in constants.items():
            is_shape = isinstance(value, tuple)
            array = np.asarray(random.standard_normal(value) if is_shape else value)
            array = array.astype(np.float32) if array.dtype == np.float64 else array
            model.graph.initializer.append(numpy_helper.from_array(array, name))
        return model

    @staticmethod
    def ops(model):
        return " ".join(node.op_type for node in model.graph.node)


@pytest.fixture
def tool(tmp_path):
    return Tool(tmp_path)

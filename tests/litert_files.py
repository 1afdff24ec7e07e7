"""LiteRT itself, and .tflite files read and written with its own schema."""

import collections
import sys
from pathlib import Path

import flatbuffers
import library
import numpy as np
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType
from support import call

KERNELS = {
    "xnnpack": OpResolverType.AUTO,
    "builtin": OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
    "reference": OpResolverType.BUILTIN_REF,
}
OPERATOR_NAMES = {
    code: name for name, code in vars(schema.BuiltinOperator).items() if name.isupper()
}


class Session:
    def __init__(self, path, kernels="xnnpack"):
        self.interpreter = Interpreter(
            str(path), num_threads=1, experimental_op_resolver_type=KERNELS[kernels]
        )
        self.interpreter.allocate_tensors()
        self.inputs = self.interpreter.get_input_details()
        self.outputs = self.interpreter.get_output_details()

    def quantize(self, port, array):
        scale, zero_point = port["quantization"]
        if scale and array.dtype == np.float32:
            limits = np.iinfo(port["dtype"])
            array = np.clip(np.rint(array / np.float32(scale)) + zero_point, limits.min, limits.max)
        return array.astype(port["dtype"])

    def run(self, *inputs):
        """Real inputs are quantized as the file says, and quantized outputs are made real."""
        for port, array in zip(self.inputs, inputs, strict=True):
            self.interpreter.set_tensor(port["index"], self.quantize(port, array))
        self.interpreter.invoke()
        return [self.read(port) for port in self.outputs]

    def read(self, port):
        array, (scale, zero_point) = (
            self.interpreter.get_tensor(port["index"]),
            port["quantization"],
        )
        return (array.astype(np.float32) - zero_point) * np.float32(scale) if scale else array

    def run_each(self, samples):
        runs = [self.run(sample[None]) for sample in samples]
        return [np.concatenate(parts) for parts in zip(*runs, strict=True)]


def channels_last(array):
    return np.ascontiguousarray(np.moveaxis(array, 1, -1))


def export(model, path, io="float"):
    """Returns the warnings."""
    exporter, warnings = library.QCore.Exporter.find(None, str(path)), []
    exporter.connect("warning", lambda _, text: warnings.append(text))
    exporter.set_option("io", io)
    exporter.write(library.load(model), str(path), None)
    return warnings


def list_left_by_vela(path, folder):
    """The operators that Vela does not put on an Ethos-U65."""
    options = "--accelerator-config", "ethos-u65-256", "--output-dir", folder
    call(sys.executable, "-m", "ethosu.vela", path, *options)
    operators = count_operators(folder / f"{path.stem}_vela.tflite")
    assert operators.pop("CUSTOM") > 0
    return dict(operators)


def parse(path):
    return schema.ModelT.InitFromPackedBuf(Path(path).read_bytes(), 0)


def list_operators(model):
    """Each one's name, inputs and outputs."""
    graph = model.subgraphs[0]
    for op in graph.operators:
        code = model.operatorCodes[op.opcodeIndex]
        ports = [[graph.tensors[i] for i in side] for side in (op.inputs, op.outputs)]
        yield OPERATOR_NAMES[max(code.builtinCode, code.deprecatedBuiltinCode)], *ports


def count_operators(path):
    return collections.Counter(name for name, _, _ in list_operators(parse(path)))


def has_float_tensor(path):
    tensors = parse(path).subgraphs[0].tensors
    return any(tensor.type == schema.TensorType.FLOAT32 for tensor in tensors)


def read_metadata(path):
    model = parse(path)
    return {item.name.decode(): bytes(model.buffers[item.buffer].data) for item in model.metadata}


class Builder:
    """Tensors are their numbers. An array in place of one becomes a constant."""

    def __init__(self):
        self.model, self.graph = schema.ModelT(), schema.SubGraphT()
        self.model.version, self.model.subgraphs = 3, [self.graph]
        self.model.operatorCodes, self.model.buffers = [], [schema.BufferT()]
        self.graph.tensors, self.graph.operators, self.graph.inputs = [], [], []

    def tensor(self, shape=(), dtype="float32", scale=None, zero_point=0, axis=0):
        tensor = schema.TensorT()
        tensor.name, tensor.shape = f"t{len(self.graph.tensors)}", list(shape)
        tensor.type = getattr(schema.TensorType, np.dtype(dtype).name.upper())
        if scale is not None:
            params = tensor.quantization = schema.QuantizationParametersT()
            params.scale, params.quantizedDimension = np.float32(scale).reshape(-1), axis
            params.zeroPoint = [zero_point] * len(params.scale)
        self.graph.tensors.append(tensor)
        return len(self.graph.tensors) - 1

    def input(self, *shape, **options):
        self.graph.inputs.append(self.tensor(shape, **options))
        return self.graph.inputs[-1]

    def constant(self, array, **options):
        array = np.asarray(array)
        array = array.astype(
            {"float64": "float32", "int64": "int32"}.get(array.dtype.name, array.dtype)
        )
        index, buffer = self.tensor(array.shape, array.dtype, **options), schema.BufferT()
        buffer.data, self.graph.tensors[index].buffer = array.tobytes(), len(self.model.buffers)
        self.model.buffers.append(buffer)
        return index

    def op(self, name, *inputs, outputs=None, options=None, custom=None, **fields):
        """`options` names the table that holds `fields`. A name in mixed case is a custom one."""
        code, op = schema.OperatorCodeT(), schema.OperatorT()
        code.builtinCode = getattr(schema.BuiltinOperator, name, schema.BuiltinOperator.CUSTOM)
        code.deprecatedBuiltinCode = min(code.builtinCode, 127)
        code.version = 2 if name == "BROADCAST_TO" else 1
        code.customCode = None if name.isupper() else name
        op.opcodeIndex, op.customOptions = len(self.model.operatorCodes), custom
        op.inputs = [x if type(x) is int else self.constant(x) for x in inputs]
        op.outputs = [self.tensor()] if outputs is None else outputs
        if options:
            op.builtinOptionsType = getattr(schema.BuiltinOptions, f"{options}Options")
            op.builtinOptions = getattr(schema, f"{options}OptionsT")(**fields)
        self.model.operatorCodes.append(code)
        self.graph.operators.append(op)
        return op.outputs[0] if len(op.outputs) == 1 else op.outputs

    def save(self, path, *outputs):
        self.graph.outputs = list(outputs)
        builder = flatbuffers.Builder()
        builder.Finish(self.model.Pack(builder), b"TFL3")
        path.write_bytes(builder.Output())
        return path

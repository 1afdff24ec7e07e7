"""A reader of Paddle-Lite's .nb files that shares nothing with the product's."""

import struct
from pathlib import Path
from types import SimpleNamespace

import numpy as np

KERNEL = "__@kernel_type_attr@__"
DTYPES = {1: "int16", 2: "int32", 3: "int64", 5: "float32", 21: "int8"}


class Table:
    """A FlatBuffers table."""

    def __init__(self, data, pointer=0):
        self.data = data
        self.at = self.follow(pointer)

    def read(self, code, at):
        assert at % struct.calcsize(code) == 0, "a number is not aligned"
        return struct.unpack_from("<" + code, self.data, at)[0]

    def follow(self, pointer):
        return pointer + self.read("I", pointer)

    def field(self, slot):
        slots = self.at - self.read("i", self.at)
        offset = self.read("H", slots + 4 + 2 * slot) if 4 + 2 * slot < self.read("H", slots) else 0
        return offset and self.at + offset

    def number(self, slot, code="i"):
        return self.read(code, self.field(slot)) if self.field(slot) else 0

    def table(self, slot):
        return Table(self.data, self.field(slot)) if self.field(slot) else None

    def span(self, pointer):
        return (
            (self.follow(pointer) + 4, self.read("I", self.follow(pointer))) if pointer else (0, 0)
        )

    def array(self, slot, dtype):
        start, count = self.span(self.field(slot))
        return np.frombuffer(self.data, dtype, count, start)

    def pointers(self, slot):
        start, count = self.span(self.field(slot))
        return range(start, start + 4 * count, 4)

    def text_at(self, pointer):
        start, count = self.span(pointer)
        return self.data[start : start + count].decode()

    def text(self, slot):
        return self.text_at(self.field(slot))

    def texts(self, slot):
        return [self.text_at(pointer) for pointer in self.pointers(slot)]

    def tables(self, slot):
        return [Table(self.data, pointer) for pointer in self.pointers(slot)]


def read_attribute(table):
    return {
        0: lambda: table.number(2),
        1: lambda: table.number(3, "f"),
        2: lambda: table.text(4),
        3: lambda: table.array(5, "int32").tolist(),
        4: lambda: table.array(6, "float32").tolist(),
        5: lambda: table.texts(7),
        6: lambda: bool(table.number(8, "b")),
    }.get(table.number(1), lambda: None)()


def read_operator(table):
    return SimpleNamespace(
        type=table.text(0),
        inputs={port.text(0): port.texts(1) for port in table.tables(1)},
        outputs={port.text(0): port.texts(1) for port in table.tables(2)},
        attrs={attribute.text(0): read_attribute(attribute) for attribute in table.tables(3)},
    )


def read(path):
    """The operators, and the parameters by name."""
    data = Path(path).read_bytes()
    version, length = struct.unpack_from("<H16xQ", data)
    assert version == 2
    block = Table(data[26 : 26 + length]).tables(0)[0]
    (count,) = struct.unpack_from("<6xH", data, 26 + length)
    at, parameters = 26 + length + 12, {}
    for _ in range(count):
        (size,) = struct.unpack_from("<I", data, at)
        parameter = Table(data[at + 8 : at + 4 + size])
        tensor = parameter.table(3)
        values = tensor.array(4, "uint8").view(DTYPES[tensor.number(3)])
        parameters[parameter.text(1)] = values.reshape(tensor.array(2, "int64"))
        at += 4 + size
    assert at == len(data)
    return [read_operator(table) for table in block.tables(3)], parameters

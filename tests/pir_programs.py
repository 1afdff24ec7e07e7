"""Paddle 3's .json programs, and weights for those that came without."""

import json

import numpy as np
from paddle_programs import record

TYPES = {bool: "bool", int: "i64", float: "f64", str: "str"}


def typed(value):
    if isinstance(value, dict):
        return value
    if isinstance(value, list):
        return {"#": "0.a_array", "D": [typed(item) for item in value]}
    return {"#": f"0.a_{TYPES[type(value)]}", "D": value}


def tensor_type(shape):
    return {"#": "0.t_dtensor", "D": [{"#": "0.t_f32"}, list(shape), "NCHW", [], 0]}


def save_parameters(path, parameters):
    path.write_bytes(b"".join(record(array) for _, array in sorted(parameters.items())))


class PirProgram:
    """Values are numbers. An operand that is a list of them, or a float, is made as Paddle does."""

    def __init__(self):
        self.ops, self.parameters, self.n_values, self.n_outputs = [], {}, 0, 0

    def result(self, type):
        self.n_values += 1
        return {"%": self.n_values, "TT": type}

    def op(self, kind, /, *operands, types=None, **attributes):
        operands = [self.full(x) if isinstance(x, float) else x for x in operands]
        operands = [self.op("0.combine", *x) if isinstance(x, list) else x for x in operands]
        results = [self.result(type) for type in ([tensor_type([])] if types is None else types)]
        self.ops.append(
            {
                "#": kind if "." in kind else f"1.{kind}",
                "A": [{"N": name, "AT": typed(value)} for name, value in attributes.items()],
                "I": [{"%": operand} for operand in operands],
                "O": results,
            }
        )
        return results[0]["%"] if results else None

    def full(self, value, dtype="float32", shape=(1,)):
        shape = {"#": "1.a_intarray", "D": list(shape)}
        return self.op(
            "full", shape=shape, value=float(value), dtype={"#": "1.a_dtype", "D": dtype}
        )

    def ints(self, *values):
        return self.op("full_int_array", value=list(values))

    def parameter(self, array):
        name, result = f"w_{len(self.parameters)}", self.result(tensor_type(np.shape(array)))
        self.parameters[name] = np.asarray(array, np.float32)
        self.ops.append({"#": "p", "A": [0, 1, 1, name], "O": result})
        return result["%"]

    def data(self, *shape):
        return self.op("data", types=[tensor_type(shape)], name="x")

    def fetch(self, value):
        self.op("fetch", value, name=f"fetch_name_{self.n_outputs}", col=self.n_outputs)
        self.n_outputs += 1

    def save(self, folder):
        folder.mkdir(exist_ok=True)
        program = {"regions": [{"blocks": [{"ops": self.ops}]}]}
        root = {"base_code": {"magic": "pir", "version": 1}, "program": program}
        (folder / "inference.json").write_text(json.dumps(root))
        save_parameters(folder / "inference.pdiparams", self.parameters)
        return folder


def generate_pir_weights(program, folder):
    """A model in `folder`, whose activations stay of a moderate size."""
    ops = json.loads(program.read_text())["program"]["regions"][0]["blocks"][0]["ops"]
    random, parameters = np.random.default_rng(0), {}
    for op in (op for op in ops if op["#"] == "p"):
        name, shape = op["A"][3], op["O"]["TT"]["D"][1]
        if len(shape) > 1:
            fan_in = shape[0] if len(shape) == 2 else np.prod(shape[1:])
            values = random.normal(0, fan_in**-0.5, shape)
        else:
            is_factor = ".w_0" in name or ".w_2" in name
            values = random.uniform(0.9, 1.3, shape) if is_factor else random.normal(0, 0.1, shape)
        parameters[name] = values.astype(np.float32)
    folder.mkdir(exist_ok=True)
    (folder / "inference.json").write_bytes(program.read_bytes())
    save_parameters(folder / "inference.pdiparams", parameters)
    return folder

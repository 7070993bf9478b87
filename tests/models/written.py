"""Programs that a test writes op by op, in Paddle's format."""

import itertools
import json

import numpy as np

import jaxops
from jaxops._models import files
from jaxops._models.program_file import parse_program

_KINDS = {bool: "0.a_bool", int: "0.a_i32", float: "0.a_f32", str: "0.a_str"}


def _attribute(x):
    if isinstance(x, list):
        return {"#": "1.a_intarray", "D": x}
    return {"#": _KINDS[type(x)], "D": x}


def tensor(dtype="f32", shape=(-1, -1)):
    return {"#": "0.t_dtensor", "D": [{"#": f"0.t_{dtype}"}, list(shape)]}


class Writer:
    """Each method adds to the present block, and returns ids."""

    def __init__(self):
        self.ops, self.ids, self.layer = [], itertools.count(1), "/Net/"

    def op(self, op, *operands, results=1, declared=None, blocks=(), **attributes):
        ids = [next(self.ids) for _ in range(results)]
        attributes["struct_name"] = self.layer
        self.ops.append(
            {
                "#": op if "." in op else f"1.{op}",
                "I": [{"%": x} for x in operands],
                "O": [{"%": x, "TT": declared or tensor()} for x in ids],
                "A": [{"N": k, "AT": _attribute(x)} for k, x in attributes.items()],
                "regions": [{"blocks": [block]} for block in blocks],
            }
        )
        return ids[0] if results == 1 else ids

    def input(self, name, dtype="f32", shape=(-1, -1)):
        return self.op("data", declared=tensor(dtype, shape), name=name)

    def weight(self, name, shape):
        result = {"%": next(self.ids), "TT": tensor(shape=shape)}
        self.ops.append({"#": "p", "A": [0, 1, 1, name], "O": result, "OA": [1, 0, 1]})
        return result["%"]

    def integers(self, *numbers):
        return self.op("full_int_array", value=list(numbers), dtype="int64")

    def array(self):
        declared = {"#": "1.t_dense_tensor_array", "D": [{"#": "0.t_f32"}]}
        return self.op("create_array", declared=declared)

    def block(self, body, count=0):
        """`body` takes the ids of `count` arguments, and returns those that it yields."""
        outer, self.ops = self.ops, []
        arguments = [-next(self.ids) for _ in range(count)]
        self.op("2.yield", *body(*arguments), results=0)
        inner, self.ops = self.ops, outer
        return {"args": [{"#": x, "TT": tensor()} for x in arguments], "ops": inner}

    def save(self, folder, *outputs):
        """Write the files, with weights of 1, and return their prefix."""
        for column, x in enumerate(outputs):
            self.op("fetch", x, col=column)
        regions = [{"blocks": [{"args": [], "ops": self.ops}]}]
        document = {"base_code": {"magic": "pir", "version": 4}, "program": {"regions": regions}}
        program = parse_program(json.dumps(document).encode())
        weights = {name: np.ones(x.value.shape) for name, x in program.weights.items()}
        files.write_model(folder / "model", program, weights)
        return folder / "model"

    def load(self, folder, *outputs):
        return jaxops.load_model(self.save(folder, *outputs))

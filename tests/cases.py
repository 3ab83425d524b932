"""The corpus of TFF computations, read by the rules of `tests/corpus/README.md`."""

import functools
import json
import os
from dataclasses import dataclass
from pathlib import Path

import ml_dtypes
import numpy as np

import regraft
from regraft.ast import FederatedType, SequenceType, StructType, TensorType
from regraft.ast.nodes import signature_of

CORPUS = Path(__file__).parent / "corpus"
NAMES = sorted(path.parent.name for path in CORPUS.glob("*/case.json"))


@dataclass(frozen=True)
class Run:
    """`computation(*arguments)` gave `result` on TFF. There is one argument, or none."""

    arguments: tuple
    result: object


class Case:
    """One folder of the corpus. `facts` is its `case.json`."""

    def __init__(self, name):
        self.name = name
        self.folder = CORPUS / name
        self.path = self.folder / "computation.pb"
        self.facts = json.loads((self.folder / "case.json").read_text(encoding="utf-8"))
        self.num_clients = self.facts["num_clients"]
        self.deterministic = self.facts["deterministic"]

    @functools.cached_property
    def node(self):
        return regraft.load(self.path)

    @functools.cached_property
    def signature(self):
        return signature_of(self.node)

    @property
    def runs(self):
        parameter, result = self.signature.parameter, self.signature.result
        return [
            Run(
                () if parameter is None else (decode(run["argument"], parameter),),
                decode(run["result"], result),
            )
            for run in self.facts["runs"]
        ]

    def assert_matches(self, got, recorded):
        """Compares a result with a recorded one: of a random case, all but the numbers."""
        assert_same(
            got,
            recorded,
            self.signature.result,
            rtol=self.facts["rtol"],
            atol=self.facts["atol"],
            values=self.deterministic,
        )


@functools.cache
def case(name):
    return Case(name)


RUNNABLE = [name for name in NAMES if case(name).facts["runs"]]
TEST_ALL = bool(os.environ.get("REGRAFT_TEST_ALL"))

# Tracing a round of training takes seconds. Every case is lowered as it is; the other ways of
# running one leave these out, unless `make test-all` asks for them.
_ALIKE = """
    fed_eval fedavg_adam_momentum fedavg_batch_norm fedavg_empty_client fedavg_functional
    fedavg_gru_masked fedavg_lstm fedavg_secure fedprox fedsgd heavy_hitters_iblt
    hierarchical_histogram keras_optimizer_slots speed_fedavg_linear
""".split()  # noqa: SIM905


def sampled(names):
    return [name for name in names if name not in _ALIKE or TEST_ALL]


def decode(encoded, declared):
    """A value of `case.json` as NumPy values in dicts (all fields named), tuples and lists."""
    match declared:
        case TensorType():
            return _decode_tensor(encoded)
        case StructType():
            fields = [decode(*pair) for pair in zip(encoded, declared.elements, strict=True)]
            if fields and all(declared.names):
                return dict(zip(declared.names, fields, strict=True))
            return tuple(fields)
        case SequenceType():
            return [decode(element, declared.element) for element in encoded["sequence"]]
        case FederatedType() if declared.all_equal:
            return decode(encoded, declared.member)
        case FederatedType():
            return [decode(member, declared.member) for member in encoded["clients"]]
    raise TypeError(f"the corpus holds no values of type {declared}")


def _decode_tensor(encoded):
    name, data = encoded["dtype"], encoded["data"]
    if name == "string":
        flat = np.array([text.encode() for text in data], object)
    elif name.startswith("complex"):
        flat = np.array([complex(*map(float, pair)) for pair in data], name)
    else:
        numbers = [float(item) if isinstance(item, str) else item for item in data]
        flat = np.array(numbers, ml_dtypes.bfloat16 if name == "bfloat16" else name)
    return flat.reshape(encoded["shape"])[()]


def assert_same(got, expected, declared, *, rtol=0.0, atol=0.0, values=True, place="result"):
    """Compares structure, dtypes and shapes, and unless `values` is false, the contents."""
    match declared:
        case TensorType():
            _assert_same_tensor(got, expected, rtol, atol, values, place)
            return
        case FederatedType() if declared.all_equal:
            parts = [(got, expected, declared.member, place)]
        case StructType() if isinstance(expected, dict):
            assert isinstance(got, dict), f"{place}: expected a dict, got {got!r}"
            assert list(got) == list(expected), f"{place}: fields are {list(got)}"
            parts = [
                (got[name], expected[name], element, f"{place}.{name}")
                for name, element in zip(declared.names, declared.elements, strict=True)
            ]
        case _:
            assert type(got) is type(expected), f"{place}: expected {type(expected)}, got {got!r}"
            assert len(got) == len(expected), f"{place}: {len(got)} items, not {len(expected)}"
            parts = [
                (got[index], expected[index], _item_type(declared, index), f"{place}[{index}]")
                for index in range(len(got))
            ]
    for *part, where in parts:
        assert_same(*part, rtol=rtol, atol=atol, values=values, place=where)


def _item_type(declared, index):
    if isinstance(declared, StructType):
        return declared.elements[index]
    return declared.element if isinstance(declared, SequenceType) else declared.member


def _assert_same_tensor(got, expected, rtol, atol, values, place):
    got, expected = (
        np.asarray(value, object if isinstance(value, bytes) else None) for value in (got, expected)
    )
    assert got.dtype == expected.dtype, f"{place}: dtype {got.dtype}, not {expected.dtype}"
    assert got.shape == expected.shape, f"{place}: shape {got.shape}, not {expected.shape}"
    if not values:
        return
    if expected.dtype.kind in "biuO":
        np.testing.assert_array_equal(got, expected, err_msg=place)
    else:
        wide = np.complex128 if expected.dtype.kind == "c" else np.float64
        np.testing.assert_allclose(
            got.astype(wide), expected.astype(wide), rtol, atol, err_msg=place
        )

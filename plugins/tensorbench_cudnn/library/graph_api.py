"""This module wraps the graph API's descriptors, which all have one C type.

NVIDIA's Python frontend wraps the same calls, but fixes alpha and beta, does not tell an engine's
numerical notes, and packs the operands anew at every launch. The numbers are cudnn_graph.h's.
"""

from collections.abc import Mapping
from ctypes import byref, c_double, c_float, c_int, c_int64, c_void_p
from enum import Enum, IntEnum
from typing import Any, NamedTuple

import tensorbench as tb
from tensorbench_cudnn.library.loading import Owned, call


class Kind(IntEnum):
    CONVOLUTION = 1
    ENGINE = 2
    ENGINECFG = 3
    ENGINEHEUR = 4
    EXECUTION_PLAN = 5
    KNOB_CHOICE = 7
    OPERATION_CONVOLUTION_FORWARD = 10
    OPERATION_CONVOLUTION_BACKWARD_FILTER = 11
    OPERATION_CONVOLUTION_BACKWARD_DATA = 12
    OPERATIONGRAPH = 15
    VARIANT_PACK = 16
    TENSOR = 17


class Type(Enum):
    HANDLE = 0, c_void_p
    DATA_TYPE = 1, c_int
    INT64 = 3, c_int64
    FLOAT = 4, c_float
    DOUBLE = 5, c_double
    VOID_PTR = 6, c_void_p
    CONVOLUTION_MODE = 7, c_int
    HEUR_MODE = 8, c_int
    KNOB_TYPE = 9, c_int
    NUMERICAL_NOTE = 11, c_int
    BACKEND_DESCRIPTOR = 15, c_void_p
    BEHAVIOR_NOTE = 19, c_int

    def __init__(self, number: int, c_type: Any) -> None:
        self.number, self.c_type = number, c_type


class Note(IntEnum):
    TENSOR_CORE = 0
    DOWN_CONVERT_INPUTS = 1
    REDUCED_PRECISION_REDUCTION = 2
    FFT = 3
    WINOGRAD = 5


class Behavior(IntEnum):
    RUNTIME_COMPILATION = 0


class HeurMode(IntEnum):
    """These are cuDNN's heuristics, beginning with the one that gives the best advice."""

    A = 3
    B = 1
    FALLBACK = 2


class Attribute(NamedTuple):
    number: int
    type: Type = Type.BACKEND_DESCRIPTOR


CONVOLUTION_COMP_TYPE = Attribute(100, Type.DATA_TYPE)
CONVOLUTION_CONV_MODE = Attribute(101, Type.CONVOLUTION_MODE)
CONVOLUTION_DILATIONS = Attribute(102, Type.INT64)
CONVOLUTION_FILTER_STRIDES = Attribute(103, Type.INT64)
CONVOLUTION_POST_PADDINGS = Attribute(104, Type.INT64)
CONVOLUTION_PRE_PADDINGS = Attribute(105, Type.INT64)
CONVOLUTION_SPATIAL_DIMS = Attribute(106, Type.INT64)
ENGINEHEUR_MODE = Attribute(200, Type.HEUR_MODE)
ENGINEHEUR_OPERATION_GRAPH = Attribute(201)
ENGINEHEUR_RESULTS = Attribute(202)
ENGINECFG_ENGINE = Attribute(300)
ENGINECFG_KNOB_CHOICES = Attribute(302)
ENGINECFG_WORKSPACE_SIZE = Attribute(303, Type.INT64)
EXECUTION_PLAN_HANDLE = Attribute(400, Type.HANDLE)
EXECUTION_PLAN_ENGINE_CONFIG = Attribute(401)
EXECUTION_PLAN_WORKSPACE_SIZE = Attribute(402, Type.INT64)
KNOB_CHOICE_KNOB_TYPE = Attribute(600, Type.KNOB_TYPE)
KNOB_CHOICE_KNOB_VALUE = Attribute(601, Type.INT64)
OPERATIONGRAPH_HANDLE = Attribute(800, Type.HANDLE)
OPERATIONGRAPH_OPS = Attribute(801)
TENSOR_BYTE_ALIGNMENT = Attribute(900, Type.INT64)
TENSOR_DATA_TYPE = Attribute(901, Type.DATA_TYPE)
TENSOR_DIMENSIONS = Attribute(902, Type.INT64)
TENSOR_STRIDES = Attribute(903, Type.INT64)
TENSOR_UNIQUE_ID = Attribute(906, Type.INT64)
VARIANT_PACK_UNIQUE_IDS = Attribute(1000, Type.INT64)
VARIANT_PACK_DATA_POINTERS = Attribute(1001, Type.VOID_PTR)
VARIANT_PACK_WORKSPACE = Attribute(1003, Type.VOID_PTR)
ENGINE_GLOBAL_INDEX = Attribute(1301, Type.INT64)
ENGINE_NUMERICAL_NOTE = Attribute(1303, Type.NUMERICAL_NOTE)
ENGINE_BEHAVIOR_NOTE = Attribute(1305, Type.BEHAVIOR_NOTE)


class Descriptor(Owned):
    def __init__(self, kind: Kind, attributes: Mapping[Attribute, Any] | None = None) -> None:
        """Make a descriptor with these attributes, each of one element or a tuple of them.

        Without attributes, it is left for cuDNN to fill in.
        """
        super().__init__("cudnnBackend{}Descriptor", kind)
        self._refers_to: object = attributes
        if attributes:
            for attribute, value in attributes.items():
                elements = value if isinstance(value, tuple) else (value,)
                array = _array(attribute, elements)
                self._call("SetAttribute", attribute, len(elements), array)
            call("cudnnBackendFinalize", self)

    def integer(self, attribute: Attribute) -> int:
        return self.integers(attribute, 1)[0]

    def integers(self, attribute: Attribute, count: int | None = None) -> list[int]:
        array = (attribute.type.c_type * (count or self._count(attribute)))()
        return list(array[: self._get(attribute, array)])

    def parts(
        self, attribute: Attribute, kind: Kind, count: int | None = None
    ) -> list["Descriptor"]:
        """Return the descriptors in an attribute: at most `count`, or else as many as cuDNN
        reports.
        """
        parts = [Descriptor(kind) for _ in range(count or self._count(attribute))]
        for part in parts:
            part._refers_to = self
        return parts[: self._get(attribute, _array(attribute, tuple(parts)))]

    def _count(self, attribute: Attribute) -> int:
        count = c_int64()
        self._call("GetAttribute", attribute, 0, byref(count), None)
        return count.value

    def _get(self, attribute: Attribute, array: Any) -> int:
        """Fill the array, and return how much of it was needed."""
        count = c_int64()
        if len(array):
            self._call("GetAttribute", attribute, len(array), byref(count), array)
        return count.value

    def _call(self, function: str, attribute: Attribute, count: int, *arguments: object) -> None:
        subject = self, attribute.number, attribute.type.number, c_int64(count)
        call(f"cudnnBackend{function}", *subject, *arguments)


def _array(attribute: Attribute, elements: tuple[Any, ...]) -> Any:
    plain = [getattr(element, "_as_parameter_", element) for element in elements]
    # ctypes would drop the high bits in silence.
    if attribute.type is Type.INT64 and max(plain) >= 2**63:
        raise tb.Unsupported(f"the graph API counts in 64 bits, too few for {max(plain)}")
    return (attribute.type.c_type * len(plain))(*plain)

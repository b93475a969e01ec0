"""This module decides which calls of a trace really computed something, and on which shapes.

A trace records a call each time that it passes through PyTorch's dispatcher. Autocast, `vmap`,
nested tensors and tensor subclasses all call an operator again, on the tensors that really hold the
data. So a call stands for itself only if the calls inside it do the same work. A trace does not
record a tensor's device or class either, so those are told from the operators that a call uses.
"""

import math
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

from msgspec import Struct

import tensorbench as tb
from tensorbench_shapes.entries import Entry
from tensorbench_shapes.trace.call import Clues, first_operand_size
from tensorbench_shapes.trace.events import Arguments
from tensorbench_shapes.trace.nesting import Forest, Node, is_compiling
from tensorbench_shapes.trace.operators import READERS, entries_of

NO_DATA = "calls on meta or fake tensors, which compute nothing"
COMPILING = "what torch.compile ran while it compiled"
NO_KERNEL = "calls that launched nothing on the GPU"

PYTHON_HANDLERS = {"PythonDispatchMode", "PythonSubclass"}
"""Under one of these, Python code ran in place of the operator."""

FAKE_RESULT = {"aten::empty_strided", "aten::detach"}
"""FakeTensorMode's handler calls both of these to make up a result."""

META_RESULT = "aten::new_empty"
META_RESULTS = {
    "aten::mv": "aten::sum",
    "aten::_softmax": "aten::empty_like",
    "aten::native_layer_norm": "aten::var_mean",
    "prims::mul": "aten::empty_permuted",
}
"""On the meta device, these operators call the one beside them, which their real kernels never do.
An RMS norm uses `prims::mul` there, and all other known operators call `META_RESULT`.
"""

PRIMITIVE = "prims::"
"""On the meta device, elementwise operators call these, which real kernels never do."""

SQUARE = "aten::pow"
"""An RMS norm that has no kernel of its own starts with this operator."""

TANGENTS = "aten::_fw_primal"
"""In forward-mode differentiation, the calls after this one compute a result's tangent."""

SPARSE = re.compile(r"aten::(_nnz|_indices|_values|c(row|col)_indices|.*sparse.*)")

PRODUCTS = (tb.ops.Linear, tb.ops.BatchedContraction)


class Summary(Struct, gc=False):
    """A summary says what an operator and all those inside it did."""

    calls: list[Node] = []
    """These are the calls that did the work."""

    has_known: bool = False
    """This is true if any of the operators has a reader."""

    has_no_data: bool = False
    launched: bool = False
    sparse: bool = False

    squared: int = 0
    """This is the most elements that any of them squared."""

    def add(self, other: "Summary") -> None:
        self.calls += other.calls
        self.has_known |= other.has_known
        self.has_no_data |= other.has_no_data
        self.launched |= other.launched
        self.sparse |= other.sparse
        self.squared = max(self.squared, other.squared)


NOTHING = Summary()


class Work:
    """The work of a trace is the calls that count, and the operators that are left out."""

    def __init__(self, forest: Forest) -> None:
        self.left_out: dict[Node, str] = {}
        """This says why an operator, with all inside it, is no part of the model's work."""

        self._entries: dict[Node, list[Entry]] = {}
        self._launched: set[Node] = set()
        self._decoded: dict[object, list[Entry]] = {}
        inside: defaultdict[Node | None, Summary] = defaultdict(Summary)
        for node in reversed(forest.nodes):
            summary = self._summary(node, inside.pop(node, Summary()), forest.on_gpu)
            if summary != NOTHING:
                inside[node.parent].add(summary)

        calls = inside[None].calls
        if not self._launched.isdisjoint(calls):
            self.left_out |= {call: NO_KERNEL for call in calls if call not in self._launched}
        self.calls = {call: self._entries[call] for call in calls}
        """These are the problems of each call that counts, unless it is left out."""

    def _summary(self, node: Node, summary: Summary, on_gpu: bool) -> Summary:
        """Return the summary of an operator's children, with what it did itself added."""
        name = node.event.name
        if is_compiling(node.event):
            self.left_out[node] = COMPILING
            return NOTHING
        summary.launched |= on_gpu and node.time > 0
        summary.sparse |= _is_sparse(name)
        if name == SQUARE:
            summary.squared = max(summary.squared, first_operand_size(node.event.args))
        if node.children and not summary.launched and _made_up_its_result(node, summary):
            summary.has_no_data, summary.calls = True, []
        if name.startswith(PRIMITIVE) and node.parent and _is_aten(node.parent):
            self.left_out[node.parent] = NO_DATA
        if name in READERS:
            summary.calls = self._calls_of_known(node, summary)
            summary.has_known = True
            if summary.launched:
                self._launched.add(node)
        return summary

    def _calls_of_known(self, node: Node, inside: Summary) -> list[Node]:
        """Return the calls that did an operator's work: itself, or those inside it."""
        called = _called(node)
        if inside.has_no_data and not inside.calls and not inside.launched:
            self.left_out[node] = NO_DATA
            return []
        if called & PYTHON_HANDLERS or (inside.has_known and not inside.calls):
            return inside.calls
        own = self._entries[node] = self._read(node, Clues(inside.sparse, inside.squared))
        if TANGENTS in called and _has_only_tangents(node, inside.calls):
            return [node, *inside.calls]
        inner = [entry for call in inside.calls for entry in self._entries[call]]
        return [node] if _stands_for(node.event.name, own, inner) else inside.calls

    def _read(self, node: Node, clues: Clues) -> list[Entry]:
        name, arguments = node.event.name, node.event.args or Arguments()
        lists = arguments.dims, arguments.strides, arguments.types, arguments.values
        key = name, clues, *map(bytes, lists)
        if key not in self._decoded:
            self._decoded[key] = entries_of(name, arguments, clues)
        return self._decoded[key]


@cache
def _is_sparse(operator: str) -> bool:
    return SPARSE.fullmatch(operator) is not None


def _is_aten(node: Node) -> bool:
    return node.event.name.startswith("aten::")


def _called(node: Node) -> set[str]:
    return {child.name for child in node.children or ()}


def _made_up_its_result(node: Node, inside: Summary) -> bool:
    """Return whether an operator ran on meta or fake tensors."""
    name = node.event.name
    if name == "PythonDispatchMode":
        return _called(node) >= FAKE_RESULT
    if (name not in READERS and name not in META_RESULTS) or inside.has_known:
        return False
    # The real kernels for nested tensors call `new_empty` too, but those have no shape.
    sign = META_RESULTS.get(name, META_RESULT)
    return sign in _called(node) and first_operand_size(node.event.args) > 0


def _has_only_tangents(node: Node, inner: Iterable[Node]) -> bool:
    """Return whether a call on dual tensors left only the tangents to the calls inside it."""
    start = next(child.ts for child in node.children or () if child.name == TANGENTS)
    return all(call.event.ts >= start for call in inner)


def _stands_for(operator: str, own: Sequence[Entry], inner: Sequence[Entry]) -> bool:
    """Return whether a call's own problems describe the work of the calls inside it."""
    ours, theirs = _problems(own), _problems(inner)
    products = [problem for problem in theirs if isinstance(problem, PRODUCTS)]
    if not inner or ("convolution" in operator and len(products) == len(inner)):
        return True  # Some of PyTorch's convolutions are made of products.
    if not ours or not theirs:
        return not ours and not theirs
    if isinstance(attention := ours[0], tb.ops.Attention) and products:
        # PyTorch wrote it out. It then computes every score, perhaps in a wider type.
        scores = attention.batch * attention.heads * attention.queries * attention.keys
        return _size(products) == 2 * scores * (attention.size + attention.value_size)
    return _size(ours) == _size(theirs) and len({p.inputs[0].dtype for p in (*ours, *theirs)}) == 1


def _problems(entries: Iterable[Entry]) -> list[tb.Problem]:
    return [entry.problem for entry in entries if not isinstance(entry.problem, tb.Unsupported)]


def _size(problems: Iterable[tb.Problem]) -> int:
    """Return an amount of work, to compare with that of problems of the same kind."""
    return sum(problem.flops or math.prod(problem.inputs[0].shape) for problem in problems)

"""Makes operands of a user's arrays. Arrays that overlap in memory become views of one operand."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

from tensorbench.api import Array, ArrayLibrary, ArrayModule, Tensor
from tensorbench.api.pieces import pieces, strided
from tensorbench.functions.given import GivenArray, Position
from tensorbench.measure.arrays import as_real
from tensorbench.verify.operands import Role
from tensorbench.verify.sums import how_many, wide

ALIGNMENT = 256
"""A copy's address equals the user's modulo this, the alignment that `cudaMalloc` promises."""


class View(NamedTuple):
    """One of the user's arrays, as an array of the device."""

    given: GivenArray
    kind: str
    """The kind of its dtype, before complex numbers and booleans are viewed as other types."""

    values: Array
    """The user's own memory, which is only read."""

    @classmethod
    def of(cls, given: GivenArray, array: Array) -> "View":
        return cls(given, array.dtype.kind, as_real(array))


@dataclass(frozen=True)
class Input:
    """One operand, and the user's arrays that lie in it. Usually that is one array."""

    name: str
    values: Array
    views: Sequence[View]
    is_fixed: bool
    """Whether it must not be scaled, because a function can reach its values another way too."""

    @property
    def inplace(self) -> bool:
        return any(view.given.inplace for view in self.views)

    @property
    def is_gradient(self) -> bool:
        return any(view.given.is_gradient for view in self.views)

    @property
    def position(self) -> Position:
        return max(self.views, key=lambda view: view.given.inplace).given.position

    @property
    def library(self) -> ArrayLibrary:
        return self.views[0].given.library

    @property
    def nbytes(self) -> int:
        return int(min(self.values.nbytes, sum(view.values.nbytes for view in self.views)))

    def is_mask(self, xp: ArrayModule) -> bool:
        """Return whether it is only read, and holds zeros and ones and nothing else."""
        if self.inplace or self.views[0].kind == "c":
            return False
        ones = 0
        for at in pieces(self.values.shape, xp):  # The first settles it for nearly all other data.
            piece = wide(xp, self.values[at])
            if how_many(xp, xp.asarray((piece != 0) & (piece != 1))):
                return False
            ones += int(piece.sum())
        return 0 < ones < int(self.values.size)

    def tensor(self, scratch: bool) -> Tensor:
        array = self.values
        dense = Tensor(array.shape, array.dtype, inplace=self.inplace and not scratch)
        strides = _element_strides(array)
        if strides in (None, dense.element_strides):
            return dense
        return _Strided(dense.shape, dense.dtype, dense.distribution, strides, dense.inplace)

    def role(self, scratch: bool) -> Role:
        given, itemsize = self.views[0].given, self.values.itemsize
        is_pinned = given.library.is_pinned(given.value)
        return Role(
            self.name,
            given.advice,
            scratch or (self.is_gradient and not self.inplace),
            offset=extent(self.values).start % ALIGNMENT // itemsize * itemsize,
            allocate=given.library.pinned_bytes if is_pinned else None,
        )

    def views_of(self, xp: ArrayModule, array: Array) -> Iterator[tuple[View, Array]]:
        """Yield each view with its counterpart in an array like `values`, of any type."""
        for view in self.views:
            if view.values is self.values:
                yield view, array
                continue
            first = (address(view.values) - address(self.values)) // self.values.itemsize
            steps = [step // self.values.itemsize * array.itemsize for step in view.values.strides]
            flat = array.reshape(-1)[first:]
            yield view, strided(xp, flat, view.values.shape, steps)


@dataclass(frozen=True)
class _Strided(Tensor):
    """A tensor whose strides may be negative or zero, as a user's may and a plugin's may not."""


def inputs_of(xp: ArrayModule, views: Sequence[View], weights: Sequence[Array]) -> list[Input]:
    """Return the operands for these arrays, in their order. `weights` are those of modules."""
    apart = [view for view in views if not view.given.library.shares_memory]
    inputs = [Input(view.given.name, view.values, [view], False) for view in apart]
    mutable = [view for view in views if view.given.library.shares_memory]
    for group in _overlapping([*(view.values for view in mutable), *weights]):
        members = [mutable[index] for index in group if index < len(mutable)]
        if len(members) > 1 and _have_one_type(members):
            inputs.append(_joined(xp, members, is_fixed=len(members) < len(group)))
        else:
            _refuse_overwritten_aliases(xp, members)
            inputs += [Input(one.given.name, one.values, [one], len(group) > 1) for one in members]
    order = {id(view): index for index, view in enumerate(views)}
    return sorted(inputs, key=lambda one: order[id(one.views[0])])


def address(array: Array) -> int:
    """Return the address of an array's first element."""
    interface = getattr(array, "__array_interface__", None)
    return int(interface["data"][0] if interface else array.data.ptr)


def extent(array: Array) -> range:
    """Return the addresses from an array's lowest byte to its highest."""
    reaches = [(size - 1) * step for size, step in zip(array.shape, array.strides, strict=True)]
    low = address(array) + sum(reach for reach in reaches if reach < 0)
    return range(low, low + sum(map(abs, reaches)) + array.itemsize)


def _overlapping(arrays: Sequence[Array]) -> list[list[int]]:
    """Group the indices of arrays whose extents overlap."""
    groups: list[list[int]] = []
    end = 0
    for index, own in sorted(enumerate(map(extent, arrays)), key=lambda pair: pair[1].start):
        if own.start >= end:
            groups.append([])
        groups[-1].append(index)
        end = max(end, own.stop)
    return list(map(sorted, groups))


def _have_one_type(views: Sequence[View]) -> bool:
    """Return whether all are made of the same elements of one flat array."""
    types = {(view.values.dtype, address(view.values) % view.values.itemsize) for view in views}
    return len(types) == 1 and all(_element_strides(view.values) is not None for view in views)


def _joined(xp: ArrayModule, views: Sequence[View], is_fixed: bool) -> Input:
    extents = [extent(view.values) for view in views]
    whole = range(min(one.start for one in extents), max(one.stop for one in extents))
    for view, own in zip(views, extents, strict=True):
        is_dense = view.values.flags.c_contiguous and view.values.ndim
        if own == whole and is_dense:
            return Input(view.given.name, view.values, views, is_fixed)
    lowest = views[[one.start for one in extents].index(whole.start)].values
    ends = tuple(slice(-1, None) if step < 0 else slice(1) for step in lowest.strides)
    size = lowest.itemsize
    flat = strided(xp, lowest[(*ends, ...)], (len(whole) // size,), (size,))
    name = f"(the memory of {views[0].given.name} and {views[1].given.name})"
    return Input(name, flat, views, is_fixed)


def _refuse_overwritten_aliases(xp: ArrayModule, views: Sequence[View]) -> None:
    """Refuse arrays of different types if a write to one must show in another."""
    for one, other in combinations(views, 2) if any(v.given.inplace for v in views) else ():
        is_written = one.given.inplace or other.given.inplace
        if is_written and xp.shares_memory(one.values, other.values):
            raise TypeError(
                f"{one.given.name} and {other.given.name} view the same memory as different types, "
                "which tensorbench cannot check in place: pass one, and view it in the function"
            )


def _element_strides(array: Any) -> tuple[int, ...] | None:
    """Return the strides in elements, unless they are not whole numbers of those."""
    if any(step % array.itemsize for step in array.strides):
        return None
    return tuple(step // array.itemsize for step in array.strides)

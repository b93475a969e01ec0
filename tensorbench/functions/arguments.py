"""A user's own arguments, as a problem's inputs. The functions only ever get copies."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import cached_property, partial
from typing import Any

from tensorbench.api import Approximate, Array, Returning, Tensor, WrongResult, traits
from tensorbench.api.pieces import pieces
from tensorbench.functions.both_passes import Differentiated
from tensorbench.functions.given import Given, GivenArray, Position, is_at, name_of, split
from tensorbench.functions.holdings import Function as Function
from tensorbench.functions.holdings import Held
from tensorbench.functions.inputs import View, address, inputs_of
from tensorbench.functions.snapshot import Snapshot
from tensorbench.functions.state import State
from tensorbench.measure.arrays import Arrays, from_real
from tensorbench.measure.containers import Path, spelled
from tensorbench.measure.kernels import BoundKernel
from tensorbench.verify.float8 import as_numbers, assign, copy_of
from tensorbench.verify.operands import Operands, Role


class Arguments:
    """A user's arguments on the device of a run, and the state that the functions hold."""

    def __init__(self, given: Given, state: State, arrays: Arrays) -> None:
        self.given, self.state, self.arrays = given, state, arrays
        device, views = arrays.device, []
        self.others: list[GivenArray] = []
        """The arrays that can be no operands, such as empty ones, or the host's beside a GPU's."""
        for one in given.arrays:
            one.library.wait(one.value)
            is_here = one.library.device(one.value)[0] == device.name
            if is_here and _holds_numbers(array := one.library.unwrap(one.value)):
                views.append(View.of(one, array))
            else:
                self.others.append(one)
        weights = [one.values for one in state.all_weights() if one.is_plain_on(device.name)]
        self.inputs = inputs_of(device.xp, views, weights)
        owners: list[GivenArray | Held] = [*(view.given for view in views), *state.all_weights()]
        self.libraries = list(dict.fromkeys(one.library for one in owners))
        self.nbytes = sum(one.nbytes for one in self.inputs) + state.weight_bytes
        """The bytes of the inputs, and of the first function's weights."""

        self.are_rearranged = False
        """Whether a function changes more than the operands, as by `weights["a"] = new`."""
        self._orders: dict[frozenset[object], list[object]] = {}

    @property
    def can_be_scaled(self) -> bool:
        """Whether `fill` gives other values for another factor."""
        return bool(self._scaled)

    @cached_property
    def _scaled(self) -> set[int]:
        """The indices of the inputs that `fill` scales. A mask is spared if any other can be."""
        xp = self.arrays.device.xp
        floats = {
            at
            for at, one in enumerate(self.inputs)
            if traits(one.values.dtype).is_float and not one.is_fixed
        }
        if len(floats) == 1:
            return floats
        return {at for at in floats if not self.inputs[at].is_mask(xp)} or floats

    def tensors(self, scratch: Collection[int] = ()) -> list[Tensor]:
        """Describe the inputs. Those at `scratch` may be overwritten, but hold no results."""
        overwritable = set(scratch)
        return [one.tensor(at in overwritable) for at, one in enumerate(self.inputs)]

    def roles(self, scratch: Collection[int] = ()) -> list[Role]:
        """Return the roles that go with `tensors(scratch)`."""
        overwritable = set(scratch)
        return [one.role(at in overwritable) for at, one in enumerate(self.inputs)]

    def fill(self, arrays: Sequence[Array], factor: float) -> None:
        """Fill arrays with the user's values, the floats scaled. That keeps them sorted or sparse.

        Overwritten ones are scaled twice, so that a buffer no longer holds a linear answer.
        """
        xp = self.arrays.device.xp
        if any(one.is_fixed for one in self.inputs):
            self.state.restore()  # The user's values may be a module's too, which calls change.
        for at, (array, one) in enumerate(zip(arrays, self.inputs, strict=True)):
            if factor == 1 or at not in self._scaled:
                assign(xp, array, one.values)
                continue
            scale = factor**2 if one.inplace else factor
            for piece in pieces(array.shape, xp):
                assign(xp, array[piece], as_numbers(xp, one.values[piece]) * scale)

    def forget_values(self) -> None:
        """Tell the libraries that operands or weights have been written behind their backs."""
        for library in self.libraries:
            library.forget_values()

    def around(self, arrays: Sequence[Array]) -> "StandIns":
        """Return the arguments with these arrays in place of the user's, each in its library."""
        return StandIns(self, arrays)

    def in_one_order(self, leaves: list[tuple[Path, Any]]) -> list[tuple[Path, Any]]:
        """Order a result as the first one with the same names was, in whatever container."""
        by_keys: dict[object, tuple[Path, Any]] = {
            tuple(step.key for step in path): (path, leaf) for path, leaf in leaves
        }
        return [by_keys[keys] for keys in self._orders.setdefault(frozenset(by_keys), [*by_keys])]


class StandIns(list[Any]):
    """The arguments of a call, around other arrays than the user's.

    It lists the positional ones, and takes a keyword as an index too.
    """

    def __init__(self, arguments: Arguments, arrays: Sequence[Array]) -> None:
        self._arguments, self._operands = arguments, arrays
        self._arrays = arguments.arrays
        self.rebuild()

    def __getitem__(self, position: Any) -> Any:
        return self.kwargs[position] if isinstance(position, str) else super().__getitem__(position)

    @property
    def arrays(self) -> dict[str, Any]:
        """The arrays that stand in for the user's, by name."""
        return {one.name: self._stand_ins[id(one.value)] for one in self._arguments.given.arrays}

    def call(self, function: Function) -> Any:
        return function(*self, **self.kwargs)

    def rebuild(self) -> None:
        """Make all anew but the operands' memory, which undoes whatever else a call has changed."""
        arguments, device = self._arguments, self._arrays.device
        device.synchronize()
        self._stand_ins = {id(one.value): one.library.copy(one.value) for one in arguments.others}
        self._homes: dict[Path, Array] = {}
        for operand, one in zip(self._operands, arguments.inputs, strict=True):
            wrapped = defaultdict(list)
            for (given, kind, _), array in one.views_of(device.xp, operand):
                stand_in = given.library.wrap(from_real(array, kind), given.value)
                self._stand_ins[id(given.value)], self._homes[given.path] = stand_in, array
                wrapped[given.library].append(stand_in)
            for library, views in wrapped.items() if len(one.views) > 1 else ():
                library.join(views, operand)
        self._values = arguments.given.rebuilt(self._stand_ins)
        self[:], self.kwargs = split(self._values)
        self._stored: dict[str, Any] | None = None

    def results(self, returned: object) -> dict[str, Any]:
        """Return a call's arrays and numbers by name, apart from what the operands hold.

        They are those that it returned, and then any new ones that it left in `inplace` arguments.
        """
        leaves = self._arguments.in_one_order(self._arrays.paths_and_leaves(returned))
        names = result_names(returned, [path for path, _ in leaves])
        results = {name: leaf for name, (_, leaf) in zip(names, leaves, strict=True)}
        results |= self.overwritten_others()
        if self._arguments.are_rearranged and self._stored is None:
            self._stored = self._take_in_stored_arrays()
        return results | (self._stored or {})

    def overwritten_others(self) -> dict[str, Any]:
        """Return by name the stand-ins that a function may overwrite, and that are no operands."""
        return {
            one.name: self._stand_ins[id(one.value)]
            for one in self._arguments.others
            if one.inplace and _holds_numbers(one.library.unwrap(one.value))
        }

    def overwritten(self) -> list[Any]:
        """Return the stand-ins that are operands, and that a function may overwrite."""
        views = (view.given for one in self._arguments.inputs for view in one.views)
        return [self._stand_ins[id(given.value)] for given in views if given.inplace]

    def snapshot(self) -> Snapshot:
        """Save all that `rebuild` makes anew."""
        others = [self._stand_ins[id(one.value)] for one in self._arguments.others]
        stops = {id(value) for value in self._arguments.given.as_they_are}
        return Snapshot.of_copies(self._arrays, self._values, stops, others)

    def refuse_changes(self, before: Snapshot) -> None:
        """Raise WrongResult if a call has replaced or used up an array without leave."""
        for one in self._arguments.given.arrays:
            stand_in = self._stand_ins[id(one.value)]
            if one.inplace or one.is_gradient:
                continue
            if one.library.is_deleted(stand_in):  # JAX deletes an argument that is donated.
                raise WrongResult(f"it deleted {one.name}; {one.advice}")
            if not is_at(self._values, one.path, stand_in) or before.has_other_values(stand_in):
                raise WrongResult(f"changed its input: {one.name}; {one.advice}")

    def wait(self) -> None:
        """Wait for any arrays that a call has stored in the `inplace` arguments."""
        for path, array in self._now_overwritten().items():
            if wait := self._arrays.waiter(path, array):
                wait(array)

    def _now_overwritten(self) -> dict[Path, Any]:
        root: dict[Position, Any] = {at: self._values[at] for at in self._arguments.given.inplace}
        nodes = self._arrays.walk(root).values()
        owned = [(node, one) for node in nodes if (one := self._arrays.library_of(node.value))]
        return {node.path: node.value for node, one in owned if not one.is_deleted(node.value)}

    def _take_in_stored_arrays(self) -> dict[str, Any]:
        """Copy into each operand any array that has taken its place. Return those that fit none."""
        xp = self._arrays.device.xp
        known, moved, new = set(map(id, self._stand_ins.values())), [], {}
        for path, array in self._now_overwritten().items():
            home = self._homes.get(path)
            if (home is None and id(array) in known) or not self._arrays.leaves(array):
                continue
            values = self._arrays.on_device(array)
            if home is None or (values.shape, values.dtype) != (home.shape, home.dtype):
                new[name_of(path)] = array
            elif (address(values), values.strides) != (address(home), home.strides):
                moved.append((home, copy_of(xp, values)))  # Two arrays may have changed places.
        for home, values in moved:
            assign(xp, home, values)
        return dict(sorted(new.items()))


class BoundArguments:
    """The arguments, with a problem's operands in place of the user's arrays."""

    def __init__(self, arguments: Arguments, operands: Operands) -> None:
        self._operands, self._arrays = operands, arguments.arrays
        self.values = arguments.around([operand.array for operand in operands.inputs])
        shares_memory = all(one.library.shares_memory for one in arguments.inputs)
        self._are_rebuilt = arguments.are_rearranged or not shares_memory
        self._stores_pending_work = arguments.are_rearranged and any(
            library.asynchronous for library in arguments.libraries
        )
        operands.watch(arguments.forget_values)
        if self._are_rebuilt:
            operands.watch(self.values.rebuild)
        if arguments.state.moves or arguments.are_rearranged:
            operands.also_restore(arguments.state.restore)

    def kernel(self, function: Function, math: str | None = None) -> BoundKernel:
        """Return a function as a kernel, which may declare a lower precision."""
        values = self.values

        def call_and_wait() -> object:
            returned = values.call(function)
            values.wait()
            return returned

        def results(returned: object) -> list[Any]:
            return list(values.results(returned).values())

        # This adds no Python frame to the time, but would never see arguments that are rebuilt.
        call: Function = partial(function, *values, **values.kwargs)
        if self._are_rebuilt:
            call = call_and_wait if self._stores_pending_work else partial(values.call, function)
        kernel = Approximate(Returning(call), [math] if math else [])
        return BoundKernel(kernel, self._operands, self._arrays, values, results)


def result_names(returned: object, paths: Sequence[Path]) -> list[str]:
    """Return what messages call the parts of a result, such as `out.hidden` or `bias.grad`."""
    if not isinstance(returned, Differentiated):
        return [_result_name(path, len(paths)) for path in paths]
    count = sum(path[0].key == "output" for path in paths)
    return [
        _result_name(path[1:], count) if path[0].key == "output" else f"{path[1].key}.grad"
        for path in paths
    ]


def _result_name(path: Path, count: int) -> str:
    if path and isinstance(path[0].key, int):
        return "out" if count == 1 else spelled("outputs", path)
    return spelled("out", path)


def _holds_numbers(array: Array) -> bool:
    """Return whether it can be an operand. The types of ml_dtypes are known only by name."""
    return bool(array.size) and (array.dtype.kind in "biufc" or "float" in array.dtype.name)

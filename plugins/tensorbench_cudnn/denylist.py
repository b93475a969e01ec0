"""This module reads and writes XLA's denylist.

Each entry of it lists algorithms that must not run for one convolution on one platform.
"""

import json
import os
import re
from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import tensorbench as tb
from tensorbench_cudnn.xla_flags import xla_flag
from tensorbench_shapes import Layer, error_context, read_text
from tensorbench_shapes.hlo import hlo_of, parse_hlo
from tensorbench_shapes.textproto import Message, Schema

XLA_FLAGS = ("--xla_gpu_algorithm_denylist_path", "--xla_gpu_algorithm_blacklist_path")

SCHEMA = Schema(
    {
        "Version": """
            major:int32 minor:int32 patch:int32
            major_version:int32? minor_version:int32 patch_version:int32""",
        "BackendConfig": "",
        "Algorithm": "id:int64 tensor_ops:bool",
        "Entry": """
            hlo:string backend_config:BackendConfig cc:Version cudnn_version:Version
            blas_version:string algos:Algorithm[]""",
        "Denylist": "entries:Entry[]",
    }
)

_TOKENS = re.compile(
    r""""(?:[^"\\\n]++|\\.)*+"?|'(?:[^'\\\n]++|\\.)*+'?|#.*|\bbackend_config\b|[{<>}]"""
)
"""This finds the strings, comments and brackets. A string that is never closed ends with its line,
so no text is scanned twice.
"""

VERSION_FIELDS = ("major", "minor", "patch")
NEW_FIELD_SUFFIX = "_version"
"""From jaxlib 0.10.2 on, the version fields end in this. No XLA reads a file with both kinds."""

FIRST_CUDNN_WITH_ENGINES = 8
"""From this version on, an id in XLA's file is an engine, so classic algorithms are banned in a
second file, `FILE.classic`.
"""


class Platform(NamedTuple):
    """A platform is the GPU and the libraries' versions for which an entry holds."""

    compute_capability: tuple[int, int]
    cudnn_version: tuple[int, int, int]
    blas_version: str = ""


class Ban(NamedTuple):
    """A ban names one algorithm as a denylist does."""

    id: int
    tensor_ops: bool = False
    classic: bool = False
    """This is true if the id is a classic algorithm's, and false if it is an engine's. A ban of an
    engine covers all settings of its knobs.
    """


class Denylist:
    """A denylist holds the bans of a file and of its `.classic` file, by convolution."""

    def __init__(self, path: str | Path | None = None) -> None:
        """Read both files. With no path, nothing is denied."""
        self._bans: dict[Hashable, list[tuple[Platform, Ban]]] = defaultdict(list)
        if path is not None:
            self._read(Path(path), classic=False)
            if _classic_file(path).exists():
                self._read(_classic_file(path), classic=True)

    def bans(self, layer: tb.ops.ConvolutionLayer, platform: Platform) -> list[Ban]:
        """Return the bans of all entries for this layer and platform, in their order."""
        listed = self._bans.get(_layer_key(layer), ())
        return [ban for where, ban in listed if _applies(where, platform)]

    def denies(self, layer: tb.ops.ConvolutionLayer, platform: Platform, algorithm: Ban) -> bool:
        return _normalized(algorithm) in map(_normalized, self.bans(layer, platform))

    def _read(self, path: Path, classic: bool) -> None:
        for entry in _entries(path):
            platform = _platform(entry)
            is_classic = classic or platform.cudnn_version[0] < FIRST_CUDNN_WITH_ENGINES
            # A convolution that we cannot read is none that we run.
            with suppress(ValueError, tb.Unsupported):
                self._bans[_layer_key(parse_hlo(entry.hlo))] += [
                    (platform, Ban(algo.id, algo.tensor_ops, is_classic)) for algo in entry.algos
                ]


def denylist_path(flag: str | None, environment: Mapping[str, str] = os.environ) -> str | None:
    """Return the value of `--denylist`, or else the last path that XLA_FLAGS gives."""
    return flag or xla_flag(XLA_FLAGS, environment) or None


def files_read(flag: str | None) -> list[str]:
    """Return the files that a run reads as its denylist, so that no output replaces them."""
    with suppress(ValueError):  # Where a bad XLA_FLAGS matters, reading the list reports it.
        if path := denylist_path(flag):
            return [path, str(_classic_file(path))]
    return []


def validate(options: Mapping[str, Any], checking: bool) -> None:
    """Raise ValueError if a denylist that the options name cannot be read or written."""
    if options["write_denylist"]:
        if not checking:
            raise ValueError("--write-denylist is an option of: tensorbench check")
        create(options["write_denylist"])
    # XLA_FLAGS may be there for another program, and matters only where cuDNN can run.
    if options["denylist"] or find_spec("cupy"):
        Denylist(denylist_path(options["denylist"]))


def create(path: str | Path) -> None:
    """Make sure that a list can be read and written, starting an empty one if there is none."""
    _append(Path(path), "")
    Denylist(path)


def add_bans(
    path: str | Path, layer: tb.ops.ConvolutionLayer, platform: Platform, bans: Iterable[Ban]
) -> None:
    """Append the bans that XLA would not yet find. The files keep their entries and comments.

    This raises Unsupported if HLO cannot express the layer.
    """
    hlo = hlo_of(layer)
    # XLA scales a convolution only where its own line says so.
    scale = layer.alpha if isinstance(layer, Layer) and layer.hlo else 1
    by_file: dict[Path, list[Ban]] = defaultdict(list)
    for ban in dict.fromkeys(map(_normalized, bans)):
        in_classic_file = ban.classic and platform.cudnn_version[0] >= FIRST_CUDNN_WITH_ENGINES
        by_file[_classic_file(path) if in_classic_file else Path(path)].append(ban)
    create(path)
    for file, wanted in by_file.items():
        entries = _entries(file) if file.exists() else []
        listed = {
            (algo.id, algo.tensor_ops)
            for entry in entries
            if entry.hlo == hlo and entry.HasField("backend_config")
            if _applies(_platform(entry), platform)
            for algo in entry.algos
        }
        if new := [ban for ban in wanted if (ban.id, ban.tensor_ops) not in listed]:
            renamed = any(entry.cc.HasField("major" + NEW_FIELD_SUFFIX) for entry in entries)
            _append(file, _entry_text(hlo, scale, platform, new, NEW_FIELD_SUFFIX * renamed))


def _entries(path: Path) -> list[Message]:
    with error_context(path):
        entries = SCHEMA.parse("Denylist", _without_backend_configs(read_text(path))).entries
        for number, entry in enumerate(entries, 1):
            present = {field.name for field, _ in entry.ListFields()}
            for name in ("hlo", "algos", "cc", "cudnn_version"):
                if name not in present:
                    raise ValueError(f"entry {number} has no {name}")
        return list(entries)


def _without_backend_configs(text: str) -> str:
    """Return the text with each `backend_config` emptied, keeping its line numbers.

    Their fields differ with every version of XLA. An unknown field elsewhere is a mistake.
    """
    kept, start, depth = [], 0, None
    for token in _TOKENS.finditer(text):
        if depth is not None:
            depth += (token[0] in "{<") - (token[0] in "}>")
            if depth == 0 and token[0][0] in "}>\"'":
                kept.append("{}" + "\n" * text.count("\n", start, token.end()))
                start, depth = token.end(), None
        elif token[0] == "backend_config":
            kept.append(text[start : token.end()])
            start, depth = token.end(), 0
    return "".join([*kept, text[start:]])


def _platform(entry: Message) -> Platform:
    cc, cudnn = (
        [
            getattr(version, name) or getattr(version, name + NEW_FIELD_SUFFIX)
            for name in VERSION_FIELDS
        ]
        for version in (entry.cc, entry.cudnn_version)
    )
    return Platform((cc[0], cc[1]), (cudnn[0], cudnn[1], cudnn[2]), entry.blas_version)


def _applies(listed: Platform, current: Platform) -> bool:
    return listed in (current, current._replace(blas_version=""))


def _entry_text(
    hlo: str, scale: float, platform: Platform, bans: Iterable[Ban], suffix: str
) -> str:
    def version(numbers: Iterable[int]) -> str:
        parts = zip(VERSION_FIELDS, numbers, strict=False)
        return f"{{ {' '.join(f'{name}{suffix}: {number}' for name, number in parts)} }}"

    lines = [
        f"hlo: {json.dumps(hlo)}",
        f"backend_config {{ cudnn_conv_backend_config {{ conv_result_scale: {scale:.17g} }} }}",
        f"cc {version(platform.compute_capability)}",
        f"cudnn_version {version(platform.cudnn_version)}",
        *([f"blas_version: {json.dumps(platform.blas_version)}"] if platform.blas_version else []),
        *(f"algos {{ id: {ban.id}{' tensor_ops: true' * ban.tensor_ops} }}" for ban in bans),
    ]
    return "\nentries {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def _append(path: Path, text: str) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise ValueError(f"{path}: {error.strerror}") from None


def _layer_key(layer: tb.ops.ConvolutionLayer) -> Hashable:
    """Return a key that is equal for two layers if they are the same convolution.

    The stride of an axis of one element makes no difference.
    """
    tensors = tuple(
        (t.shape, t.dtype, *(s for n, s in zip(t.shape, t.element_strides, strict=True) if n > 1))
        for t in (layer.x, layer.w, layer.y)
    )
    window = layer.padding, layer.stride, layer.dilation, layer.flipped
    return layer.direction, tensors, window, layer.groups


def _normalized(ban: Ban) -> Ban:
    """Return a ban without `tensor_ops` if it is an engine's, where that field means nothing."""
    return ban if ban.classic else Ban(ban.id)


def _classic_file(path: str | Path) -> Path:
    return Path(f"{path}.classic")

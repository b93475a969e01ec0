"""This module reads a trace's events. A trace may be huge, so it decodes only a few fields."""

import codecs
import gzip
import zlib
from collections.abc import Iterable
from typing import BinaryIO

import msgspec
from msgspec import Raw, Struct, field

MAX_BYTES = 2**31
"""This limits the unzipped JSON. Reading it takes three to four times as much memory."""

CHUNK_BYTES = 2**24
"""A file is read in pieces, so that the limit holds while it is unzipped. Any large size would do.
"""

GZIP_MAGIC = b"\x1f\x8b"

ABSENT = Raw(b"[]")

NOT_A_TRACE = "it is not a trace of PyTorch's profiler, which export_chrome_trace writes"


class Arguments(Struct, gc=False):
    """These are an event's `args`. The lists stay JSON, so repeated calls are decoded once."""

    external_id: int | None = field(name="External id", default=None)
    old_external_id: int | None = field(name="external id", default=None)
    correlation: int | None = None
    dims: Raw = field(name="Input Dims", default=ABSENT)
    strides: Raw = field(name="Input Strides", default=ABSENT)
    types: Raw = field(name="Input type", default=ABSENT)
    values: Raw = field(name="Concrete Inputs", default=ABSENT)


class Event(Struct, gc=False):
    """An event is one record of the Chrome trace format. Its times are in microseconds."""

    ph: str = ""
    cat: str = ""
    name: str = ""
    pid: int | str = 0
    tid: int | str = 0
    ts: float = 0
    dur: float = 0
    args: Arguments | None = None

    @property
    def end(self) -> float:
        return self.ts + self.dur

    @property
    def thread(self) -> str:
        """This is text because older traces write some ids as numbers and others as strings."""
        return f"{self.pid}/{self.tid}"

    @property
    def correlation(self) -> int | None:
        """A GPU's kernel shares this number with the call of the runtime that launched it."""
        return self.args.correlation if self.args else None

    @property
    def operator_id(self) -> int | None:
        """This identifies an operator or, for a kernel, the innermost operator that launched it.

        Before Kineto's change of February 2024, a kernel's "External id" only repeats its
        `correlation`, and may be the id of an unrelated operator by chance.
        """
        if self.args is None:
            return None
        if self.args.external_id and self.args.external_id != self.correlation:
            return self.args.external_id
        return self.args.old_external_id or None


class _Trace(Struct):
    events: list[Event] = field(name="traceEvents")


def read_events(path: str) -> list[Event]:
    """Return the events of a plain or gzipped trace, or raise ValueError with the cause."""
    try:
        trace = msgspec.json.decode(_content(path), type=_Trace | list[Event], strict=False)
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise ValueError("its gzip data is truncated or damaged") from None
    except OSError as error:
        raise ValueError(error.strerror) from None
    except MemoryError:
        raise ValueError("it does not fit in memory; record fewer steps") from None
    except (msgspec.ValidationError, RecursionError) as error:
        raise ValueError(f"{NOT_A_TRACE}: {error}") from None
    except (msgspec.DecodeError, UnicodeError) as error:
        raise ValueError(f"it is not whole JSON in UTF-8: {error}") from None
    events: list[Event] = trace.events if isinstance(trace, _Trace) else trace
    return events


def spans(events: Iterable[Event], categories: tuple[str, ...]) -> list[Event]:
    """Return the events of these categories that have a duration."""
    return [e for e in events if e.ph == "X" and e.dur >= 0 and e.cat.lower() in categories]


def _content(path: str) -> bytearray:
    content = bytearray()
    with open(path, "rb") as file:
        is_zipped = file.peek(len(GZIP_MAGIC)).startswith(GZIP_MAGIC)
        stream: BinaryIO | gzip.GzipFile = gzip.GzipFile(fileobj=file) if is_zipped else file
        while chunk := stream.read(CHUNK_BYTES):
            content += chunk if content else chunk.removeprefix(codecs.BOM_UTF8)
            if len(content) > MAX_BYTES:
                raise ValueError(f"it is larger than {MAX_BYTES // 2**30} GiB; record fewer steps")
    return content

"""Units, each defined once."""

from decimal import Decimal

MIB = 2**20
NANO = 1e-9

_BINARY_UNITS = ("B", "KiB", "MiB", "GiB", "TiB", "PiB")
_TIME_UNITS = (("s", 1.0), ("ms", 1e-3), ("µs", 1e-6))


def binary_size(nbytes: int) -> str:
    """Return a size as text, such as `1.5 GiB`."""
    power = min(max(nbytes.bit_length() - 1, 0) // 10, len(_BINARY_UNITS) - 1)
    # Decimal, because an absurd size must be named too, and it can overflow a float.
    return f"{Decimal(nbytes) / 1024**power:.4g} {_BINARY_UNITS[power]}"


def duration(seconds: float, digits: int = 3) -> str:
    """Return a time as text, such as `12.3 µs`."""
    number, unit = scaled_time(seconds, digits)
    return f"{number:g} {unit}"


def scaled_time(seconds: float, digits: int) -> tuple[float, str]:
    """Round a time, and return it with the largest unit of which it is at least one."""
    rounded = float(f"{seconds:.{digits}g}")
    unit, size = next((pair for pair in _TIME_UNITS if rounded >= pair[1]), ("ns", NANO))
    return float(f"{rounded / size:.{digits}g}"), unit

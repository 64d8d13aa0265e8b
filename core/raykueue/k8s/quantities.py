"""Kubernetes quantities as exact integers.

The grammar and rounding are those of apimachinery's `resource.ParseQuantity`. The Python client's
parser accepts `NaN` and `1K`, and goes through binary floats.
"""

import re
from collections.abc import Mapping
from fractions import Fraction
from functools import lru_cache
from math import ceil

from raykueue.errors import RaykueueError
from raykueue.k8s.objects import FieldPath, Obj, describe, dig, dotted, map_at

NANO = 10**9
MAX_INT64 = 2**63 - 1

_MAX_LENGTH = 64
_MAX_EXPONENT = 100
_BINARY = {"Ki": 2**10, "Mi": 2**20, "Gi": 2**30, "Ti": 2**40, "Pi": 2**50, "Ei": 2**60}
_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_GRAMMAR = re.compile(
    r"([+-]?)([0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE]([+-]?[0-9]+)|([KMGTPE]i|[numkMGTPE]?))"
)
_VAST = re.compile(r"\+?[1-9][0-9.]{0,63}[eE]\+?[0-9]{3,9}|[1-9][0-9]{64,999}")


class BadQuantity(RaykueueError):
    def __init__(self, value: object, obj: Obj | None = None, path: FieldPath = ()) -> None:
        self.path = path
        is_well_formed = _GRAMMAR.fullmatch(str(value)[:_MAX_LENGTH])
        fault = "out of range" if is_well_formed else "not a quantity, such as 2, 500m or 16Gi"
        self.problem = f"{value!r:.70} is {fault}"
        super().__init__(
            f"{describe(obj)}: {dotted(path)}: {self.problem}" if obj else self.problem
        )


def parse_nanos(value: object) -> int:
    """Return a quantity in billionths, the finest that Kubernetes keeps."""
    nanos = _parse(str(value)) if isinstance(value, str | int | float) else None
    if nanos is None:
        raise BadQuantity(value)
    return nanos


@lru_cache(maxsize=4096)
def _parse(text: str) -> int | None:
    match = _GRAMMAR.fullmatch(text.strip()) if len(text) <= _MAX_LENGTH else None
    if not match:
        return None
    sign, digits, exponent, suffix = match.groups()
    if suffix in _BINARY:
        size = min(Fraction(digits) * _BINARY[suffix], Fraction(MAX_INT64))
    else:
        power = int(exponent) if exponent else _DECIMAL[suffix]
        if abs(power) > _MAX_EXPONENT:
            return None
        size = Fraction(digits) * Fraction(10) ** power
    return ceil(size * NANO) * (-1 if sign == "-" else 1)


def nanos_at(obj: Obj, *path: str | int) -> int | None:
    """Return the quantity at `path`, if set. A bad one is reported with its object and field."""
    value = dig(obj, *path)
    try:
        return None if value is None else parse_nanos(value)
    except BadQuantity:
        raise BadQuantity(value, obj, path) from None


def resource_list_at(obj: Obj, *path: str | int) -> dict[str, int]:
    """Return a map of resource names to quantities, in billionths."""
    quantities = {}
    for name, value in map_at(obj, *path).items():
        # Nearly all are well-formed text, and need no second walk down the path.
        nanos = _parse(value) if type(value) is str else None
        quantities[name] = (nanos_at(obj, *path, name) or 0) if nanos is None else nanos
    return quantities


def capped_nanos_at(obj: Obj, *path: str | int) -> int | None:
    """Read quota and the like, which Kueue takes as unlimited once it is too large to count."""
    try:
        return nanos_at(obj, *path)
    except BadQuantity:
        if _VAST.fullmatch(str(dig(obj, *path))):
            return MAX_INT64 * NANO
        raise


def amount_at(obj: Obj, path: FieldPath, resource: str) -> int | None:
    nanos = capped_nanos_at(obj, *path)
    return None if nanos is None else to_amount(resource, nanos)


def amounts_at(obj: Obj, *path: str | int) -> dict[str, int]:
    return {
        name: to_amount(name, quantity) for name, quantity in resource_list_at(obj, *path).items()
    }


def to_amount(resource: str, nanos: int) -> int:
    """Count as Kueue does: cpu in millicores and all else in whole units, rounded up."""
    return min(-(-nanos // _unit(resource)), MAX_INT64)


def to_nanos(resource: str, amount: int) -> int:
    return amount * _unit(resource)


def format_nanos(nanos: int) -> str:
    """Return the canonical decimal form: no fraction, and the largest suffix that is exact."""
    if nanos == 0:
        return "0"
    suffix, power = next(
        (suffix, power)
        for suffix, power in reversed(_DECIMAL.items())
        if nanos % 10 ** (power + 9) == 0
    )
    return f"{nanos // 10 ** (power + 9)}{suffix}"


@lru_cache(maxsize=4096)
def format_amount(resource: str, amount: int) -> str:
    if amount and _is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if amount % size == 0:
                return f"{amount // size}{suffix}"
    return format_nanos(to_nanos(resource, amount))


def format_amounts(amounts: Mapping[str, int]) -> dict[str, str]:
    return {resource: format_amount(resource, amounts[resource]) for resource in sorted(amounts)}


@lru_cache(maxsize=4096)
def readable_amount(resource: str, amount: int) -> str:
    """Return `57.5` or `226.2Gi`, where the exact forms are `57500m` and `231624Mi`."""
    if resource == "cpu":
        return f"{amount / 1000:.3f}".rstrip("0").rstrip(".")
    if _is_bytes(resource):
        for suffix, size in reversed(_BINARY.items()):
            if abs(amount) >= size:
                return f"{amount / size:.1f}".removesuffix(".0") + suffix
    return str(amount)


def exact_figures(resource: str, figures: Mapping[str, int | None]) -> Obj:
    return {
        name: None if amount is None else format_amount(resource, amount)
        for name, amount in figures.items()
    }


def readable_figures(
    resource: str, figures: Mapping[str, int | None], headers: Mapping[str, str]
) -> dict[str, str]:
    """Return a cell for each figure that has a header, with a dash where it is not known."""
    return {
        header: "-" if (amount := figures[name]) is None else readable_amount(resource, amount)
        for name, header in headers.items()
    }


def readable_nanos(nanos: int) -> str:
    whole, fraction = divmod(abs(nanos), NANO)
    return f"{'-' if nanos < 0 else ''}{whole}.{fraction:09d}".rstrip("0").rstrip(".")


def _unit(resource: str) -> int:
    return NANO // 1000 if resource == "cpu" else NANO


def _is_bytes(resource: str) -> bool:
    return resource in ("memory", "ephemeral-storage") or resource.startswith("hugepages-")


def readable_amounts(amounts: Mapping[str, int]) -> str:
    return ", ".join(f"{readable_amount(name, size)} {name}" for name, size in amounts.items())

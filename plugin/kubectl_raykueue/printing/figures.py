"""Hours, shares and lengths of time, as a table has them."""

from raykueue.views.bounds import Bound

_MARKS = {Bound.AT_LEAST: ">=", Bound.AT_MOST: "<=", Bound.ESTIMATE: "~", None: ""}


def marked(text: str, bound: Bound | None) -> str:
    return _MARKS[bound] + text


def hours(amount: float) -> str:
    return f"{amount:.2f}" if 0 < amount < 0.95 else f"{amount:,.1f}"


def length_of(seconds: float | None) -> str:
    if seconds is None:
        return "-"
    for (large, size), (small, part) in (
        (("d", 86400), ("h", 3600)),
        (("h", 3600), ("m", 60)),
        (("m", 60), ("s", 1)),
    ):
        if seconds >= size:
            whole, rest = divmod(round(seconds / part), size // part)
            return f"{whole}{large}{rest}{small}" if rest else f"{whole}{large}"
    return f"{round(seconds, 1):g}s"

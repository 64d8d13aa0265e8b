"""The templates, and the small helpers with which they word and link."""

from datetime import datetime, timedelta
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from kubectl_raykueue.printing.figures import hours, length_of, marked
from raykueue.diagnosis.waste import gpus_in_words, look_in_words
from raykueue.k8s.objects import NO_TIME, Obj, created_at
from raykueue.k8s.quantities import readable_amount, readable_amounts
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import Identity
from raykueue.text import age, capitalised, counted, listed, printable, sentence, timestamp
from raykueue.views.racks import free_gpus

FOLDER = files("kubectl_raykueue.web")


def identity_of(job: Identity | Obj) -> Identity:
    return (
        job if isinstance(job, Identity) else Identity(job["kind"], job["namespace"], job["name"])
    )


def job_address(job: Identity | Obj) -> str:
    kind, namespace, name = (quote(part, safe="") for part in identity_of(job))
    return f"/work/{namespace}/{kind}/{name}"


def queue_address(name: str) -> str:
    return f"/queues/{quote(name, safe='')}"


def time_in(value: datetime | str) -> datetime:
    return datetime.fromisoformat(value) if isinstance(value, str) else value


def local_time(value: datetime | str | None, now: datetime, form: str = "%H:%M") -> str:
    """Return the time where the reader is, with the day if that is not the view's."""
    if not value or (at := time_in(value)) == NO_TIME:
        return "some time"
    local = at.astimezone()
    return f"{local:{form}}" if local.date() == now.astimezone().date() else f"{local:%b %d {form}}"


def time_ahead(value: datetime | str, now: datetime) -> str:
    """Round up to the minute, so that a bound still holds."""
    return local_time(time_in(value) + timedelta(seconds=59), now)


def length_between(start: datetime | str | None, end: datetime | str | None) -> str:
    if not (start and end):
        return "-"
    seconds = max(0, (time_in(end) - time_in(start)).total_seconds())
    return length_of(seconds // 60 * 60 if seconds >= 120 else int(seconds))


def hours_between(least: float, most: float) -> str:
    return " to ".join(dict.fromkeys(map(hours, (least, most))))


def _as_text(value: object) -> object:
    """Spell out the characters that could reorder or hide what is around them."""
    if isinstance(value, Markup):
        return value
    return "" if value is None else printable(str(value))


_TEMPLATES = Environment(
    loader=FunctionLoader(lambda name: (FOLDER / "templates" / name).read_text("utf-8")),
    autoescape=True,
    finalize=_as_text,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(
    capitalised=capitalised,
    counted=counted,
    free_gpus=free_gpus,
    gpus=gpus,
    hours=hours,
    identity=identity_of,
    job_address=job_address,
    ahead=time_ahead,
    as_item=Identity._asdict,
    listed=listed,
    local=local_time,
    queue_address=queue_address,
    sentence=sentence,
    timestamp=timestamp,
    figure=lambda number: f"{number:,.1f}".removesuffix(".0"),
)
_TEMPLATES.globals.update(
    age=age,
    between=length_between,
    created_at=created_at,
    gpus=gpus,
    gpus_in_words=gpus_in_words,
    hours_between=hours_between,
    look_in_words=look_in_words,
    marked=marked,
    readable=readable_amount,
    readable_amounts=readable_amounts,
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)

"""The templates, and the small helpers with which they word and link."""

from datetime import datetime
from importlib.resources import files
from typing import Any
from urllib.parse import quote

from jinja2 import Environment, FunctionLoader, StrictUndefined
from markupsafe import Markup

from kubectl_raykueue.printing.figures import hours, length_of
from raykueue.k8s.objects import NO_TIME, Obj, created_at
from raykueue.k8s.quantities import readable_amount
from raykueue.kueue.pod_sets import gpus
from raykueue.kueue.workloads import Identity
from raykueue.text import age, capitalised, counted, listed, printable, sentence, timestamp

FOLDER = files("kubectl_raykueue.web")


def identity_of(job: Identity | Obj) -> Identity:
    return job if isinstance(job, Identity) else Identity(job["kind"], job["namespace"], job["name"])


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


def length_between(start: datetime | str | None, end: datetime | str | None) -> str:
    if not (start and end):
        return "-"
    seconds = max(0, (time_in(end) - time_in(start)).total_seconds())
    return length_of(round(seconds / 60) * 60 if seconds >= 120 else round(seconds))


def _as_text(value: object) -> object:
    """Spell out the characters that could reorder or hide what is around them."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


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
    hours=hours,
    identity=identity_of,
    job_address=job_address,
    length=length_of,
    listed=listed,
    local=local_time,
    queue_address=queue_address,
    sentence=sentence,
    timestamp=timestamp,
    figure=lambda number: f"{round(number, 1):,g}",
)
_TEMPLATES.globals.update(
    age=age, between=length_between, created_at=created_at, gpus=gpus, readable=readable_amount
)


def render(template: str, **values: Any) -> str:
    return _TEMPLATES.get_template(f"{template}.html").render(values)

"""The AdmissionReview envelope. Every reply is built here."""

import base64
from collections.abc import Iterable
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field, ValidationError

from raykueue.objects import Obj, display_name
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Finding
from raykueue.text import counted, printable

API_VERSION = "admission.k8s.io/v1"

# The API server allows 4,096 characters of warnings to a whole request, Kueue's included, and
# cuts each to 256 once that is passed.
_LONGEST_WARNING = 256
_WARNING_BUDGET = 3000
_MOST_FAULTS = 200


class NotAReview(Exception):
    pass


class _Kind(BaseModel):
    group: str = ""
    kind: str


class _User(BaseModel):
    username: str = ""


class Request(BaseModel):
    uid: str = Field(min_length=1)
    kind: _Kind
    operation: Literal["CREATE", "UPDATE", "DELETE", "CONNECT"]
    namespace: str = ""
    sub_resource: str = Field("", alias="subResource")
    dry_run: bool | None = Field(False, alias="dryRun")
    user: _User = Field(default_factory=_User, alias="userInfo")
    obj: dict[Any, Any] | None = Field(None, alias="object")
    old: dict[Any, Any] | None = Field(None, alias="oldObject")


class _Envelope(BaseModel):
    api_version: Literal["admission.k8s.io/v1"] = Field(alias="apiVersion")
    kind: Literal["AdmissionReview"]
    request: Request


def read_request(body: bytes) -> Request:
    try:
        # orjson refuses absurd nesting itself.
        return _Envelope.model_validate(orjson.loads(body)).request
    except orjson.JSONDecodeError as error:
        raise NotAReview(f"the body is not JSON: {error.msg}") from None
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "body"
        raise NotAReview(f"the body is not an AdmissionReview: {place}: {first['msg']}") from None


def reply(request: Request, outcome: Outcome) -> bytes:
    errors = outcome.errors
    response: Obj = {"uid": request.uid, "allowed": not errors}
    if errors:
        # Of all the reasons, only Forbidden makes kubectl print the message as it is.
        message = _denial(request, errors)
        response["status"] = {"code": 403, "reason": "Forbidden", "message": message}
    elif outcome.patch:
        response["patchType"] = "JSONPatch"
        response["patch"] = base64.b64encode(orjson.dumps(outcome.patch)).decode()
    if len(outcome.findings) > len(errors):
        response["warnings"] = _warnings(
            each for each in outcome.findings if each.severity == "warning"
        )
    return orjson.dumps(
        {"apiVersion": API_VERSION, "kind": "AdmissionReview", "response": response}
    )


def _denial(request: Request, errors: list[Finding]) -> str:
    name = display_name(request.obj or {})
    lines = [f'{request.kind.kind} "{name}" has {counted(len(errors), "fault")}:']
    lines += [f"- {error} [{error.rule}]" for error in errors[:_MOST_FAULTS]]
    if len(errors) > _MOST_FAULTS:
        lines.append("- kubectl raykueue check lists the rest")
    return "\n".join(map(printable, lines))


def _warnings(findings: Iterable[Finding]) -> list[str]:
    warnings: list[str] = []
    room = _WARNING_BUDGET
    for finding in findings:
        # One with a control character would be dropped without notice.
        text = printable(str(finding))
        if len(text) > _LONGEST_WARNING:
            # The fix is at the end, and matters more than the middle of a long path.
            text = f"{text[:60]}...{text[63 - _LONGEST_WARNING :]}"
        if (room := room - len(text)) < 0:
            return [*warnings, "raykueue has more warnings; kubectl raykueue check lists them"]
        warnings.append(text)
    return warnings

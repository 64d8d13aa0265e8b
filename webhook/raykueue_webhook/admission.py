"""The AdmissionReview envelope. Every reply is built here."""

import base64
from collections.abc import Iterable
from typing import Any, Literal

import orjson
from pydantic import BaseModel, Field

from raykueue.k8s.objects import display_name
from raykueue.rules.engine import Outcome
from raykueue.rules.review import Finding
from raykueue.text import counted, printable

# The API server allows 4,096 characters of warnings to a whole request, Kueue's included, and
# cuts each to 256 once that is passed.
_LONGEST_WARNING = 256
_WARNING_BUDGET = 3000
_MOST_FAULTS = 200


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
    dry_run: bool | None = Field(default=False, alias="dryRun")
    user: _User = Field(default_factory=_User, alias="userInfo")
    # Raw, so that fields unknown to us survive.
    obj: dict[Any, Any] | None = Field(None, alias="object")
    old: dict[Any, Any] | None = Field(None, alias="oldObject")


class _Envelope(BaseModel):
    api_version: Literal["admission.k8s.io/v1"] = Field(alias="apiVersion")
    kind: Literal["AdmissionReview"]


class AdmissionReview(_Envelope):
    request: Request


class _Response(BaseModel):
    uid: str
    allowed: bool
    status: dict[str, int | str] | None = None
    patch_type: Literal["JSONPatch"] | None = Field(default=None, serialization_alias="patchType")
    patch: str | None = None
    warnings: list[str] | None = None


class AdmissionReply(_Envelope):
    response: _Response


def reply(request: Request, outcome: Outcome) -> AdmissionReply:
    errors = outcome.errors
    warnings = _warnings(finding for finding in outcome.findings if finding.severity == "warning")
    response = _Response(uid=request.uid, allowed=not errors, warnings=warnings or None)
    if errors:
        # Of all the reasons, only Forbidden makes kubectl print the message as it is.
        response.status = {"code": 403, "reason": "Forbidden", "message": _denial(request, errors)}
    elif outcome.patch:
        response.patch_type = "JSONPatch"
        response.patch = base64.b64encode(orjson.dumps(outcome.patch)).decode()
    return AdmissionReply(
        apiVersion="admission.k8s.io/v1", kind="AdmissionReview", response=response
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

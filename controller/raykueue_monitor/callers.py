"""Who calls, and what they may do. The API server decides both, as for Kueue's own metrics."""

import hashlib
import threading
from typing import Annotated

import msgspec
from cachetools import TTLCache
from fastapi import Header, HTTPException
from fastapi.security.utils import get_authorization_scheme_param

from raykueue.client.api import Api
from raykueue.errors import ApiError, Unreachable
from raykueue.k8s.history_api import User
from raykueue.k8s.objects import Obj, dig, list_at, map_at, text_at

# As in Kubernetes' own aggregated servers, a right that is taken away lasts this much longer.
_REMEMBERED_SECONDS = 10
_MOST_REMEMBERED = 4096
# Metrics matter most while the API server is away, and it cannot then vouch for anyone.
_SCRAPERS_REMEMBERED_SECONDS = 3600


def bearer_token(authorization: Annotated[str, Header()] = "") -> str:
    scheme, token = get_authorization_scheme_param(authorization)
    if scheme.lower() != "bearer" or not token:
        raise HTTPException(401, "this takes a bearer token", {"WWW-Authenticate": "Bearer"})
    return token


class Callers:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._lock = threading.Lock()
        self._reviews: TTLCache[bytes, Obj] = TTLCache(_MOST_REMEMBERED, _REMEMBERED_SECONDS)
        self._scrapers: TTLCache[bytes, bool] = TTLCache(
            _MOST_REMEMBERED, _SCRAPERS_REMEMBERED_SECONDS
        )

    def require_scraper(self, token: str) -> None:
        key = hashlib.sha256(token.encode()).digest()
        try:
            user = self.owner_of(token)
            right = {"path": "/metrics", "verb": "get"}
            is_allowed = bool(user and self.may(user, nonResourceAttributes=right))
        except (ApiError, Unreachable):
            with self._lock:
                if self._scrapers.get(key):
                    return
            raise
        with self._lock:
            if is_allowed:
                self._scrapers[key] = True
                return
            self._scrapers.pop(key, None)
        if not user:
            raise HTTPException(401, "that token is not valid")
        raise HTTPException(403, f"{user.user} may not get the non-resource URL /metrics")

    def owner_of(self, token: str, audience: str = "") -> User | None:
        """Return None for a token that is not valid, or not for that audience."""
        spec = {"token": token, "audiences": [audience] if audience else []}
        status = self._review("authentication", "TokenReview", spec)
        # An authenticator that knows nothing of audiences gives none back.
        is_for_us = not audience or audience in list_at(status, "audiences")
        if not (dig(status, "authenticated") and is_for_us):
            return None
        user = map_at(status, "user")
        name, uid = text_at(user, "username"), text_at(user, "uid")
        return User(name, list_at(user, "groups"), uid, map_at(user, "extra"))

    def may(self, user: User, **attributes: Obj) -> bool:
        """Take `resourceAttributes` or `nonResourceAttributes`, as a SubjectAccessReview does."""
        spec = msgspec.to_builtins(user) | attributes
        return dig(self._review("authorization", "SubjectAccessReview", spec), "allowed") is True

    def _review(self, group: str, kind: str, spec: Obj) -> Obj:
        key = hashlib.sha256(msgspec.json.encode(spec)).digest()
        with self._lock:
            status = self._reviews.get(key)
        if status is None:
            version = f"{group}.k8s.io/v1"
            review = {"apiVersion": version, "kind": kind, "spec": spec}
            reply = self._api.client.send("POST", f"/apis/{version}/{kind.lower()}s", review)
            status = map_at(reply, "status")
            # A user who has just been given the right should not go on being refused.
            if status.get("allowed") or status.get("authenticated"):
                with self._lock:
                    self._reviews[key] = status
        return status

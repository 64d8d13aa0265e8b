"""What the API server stores when `kubectl apply` meets an existing object."""

from contextlib import suppress

import orjson

from raykueue.k8s.objects import LAST_APPLIED, Obj, annotation, map_at

_OF_A_MANIFEST = ("name", "namespace", "labels", "annotations")


def last_applied(obj: Obj) -> Obj | None:
    """Return the manifest that was last applied to the object, if kubectl recorded one."""
    with suppress(orjson.JSONDecodeError):
        return map_at(orjson.loads(annotation(obj, LAST_APPLIED)))
    return None


def as_manifest(live: Obj) -> Obj:
    """Return the parts of a stored object that a manifest may have."""
    metadata = map_at(live, "metadata")
    kept = {key: metadata[key] for key in _OF_A_MANIFEST if metadata.get(key)}
    if annotations := map_at(kept, "annotations"):
        kept["annotations"] = {
            key: text for key, text in annotations.items() if key != LAST_APPLIED
        }
    body = {key: live[key] for key in ("apiVersion", "kind", "spec") if key in live}
    return body | {"metadata": kept}


def applied_over(live: Obj, written: Obj, previous: Obj) -> Obj:
    """Merge a manifest into a custom resource: maps by key, and lists as a whole.

    A field that the manifest lacks is removed only if the `previous` manifest had it. The others
    were set by a webhook or a controller, and stay.
    """
    merged = {key: value for key, value in live.items() if key in written or key not in previous}
    for key, value in written.items():
        if value is None:
            merged.pop(key, None)
        elif isinstance(value, dict) and isinstance(live.get(key), dict):
            merged[key] = applied_over(live[key], value, map_at(previous, key))
        else:
            merged[key] = value
    return merged

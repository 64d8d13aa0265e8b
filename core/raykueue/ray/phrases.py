"""This module has the words by which a cause is told from a message that KubeRay or the kubelet
wrote.

Such a message can quote a secret. A snapshot drops it and keeps only these words, so a diagnosis
must not look for any others.
"""

from enum import StrEnum

_LEFT_OUT = "message left out of the snapshot"


class Phrase(StrEnum):
    INVALID_METADATA = "metadata is invalid"
    OVER_RESOURCE_QUOTA = "exceeded quota"
    NODE_SHORT_OF_MEMORY = "resource: memory"
    NOT_FOUND = "not found"
    NON_EXISTENT = "non-existent"
    CONFLICT = "conflict"


def only_phrases(message: str) -> str:
    """This stands in for a message that may not be passed on."""
    found = [phrase for phrase in Phrase if phrase in message]
    if not found:
        return f"[{_LEFT_OUT}]"
    return f"[{_LEFT_OUT}, but for the words: {', '.join(found)}]"

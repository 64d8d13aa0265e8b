"""The words by which a cause is told from a message that KubeRay or the kubelet wrote.

Such a message can quote a secret. A snapshot drops it and keeps only these words, so a diagnosis
must not look for any others.
"""

import re
from enum import StrEnum

_LEFT_OUT = "message left out of the snapshot"
# Serve gives an actor's resources, or a list of the bundles of its placement group.
_AMOUNTS = r'\{(?:"[\w./:-]{1,63}": [0-9.e+]{1,24}(?:, )?){1,16}\}'
REPLICA_DEMAND = re.compile(
    rf"Resources required for each replica: ({_AMOUNTS}|\[(?:{_AMOUNTS}(?:, )?){{1,64}}\])"
)


class Phrase(StrEnum):
    INVALID_METADATA = "metadata is invalid"
    OVER_RESOURCE_QUOTA = "exceeded quota"
    NODE_SHORT_OF_MEMORY = "resource: memory"
    NOT_FOUND = "not found"
    NON_EXISTENT = "non-existent"
    ALREADY_EXISTS = "already exists"
    BAD_REQUEST = "400 Bad Request"
    CONFLICT = "conflict"


def only_phrases(message: str) -> str:
    """Return a stand-in for a message that may not be passed on."""
    found: list[str] = [phrase for phrase in Phrase if phrase in message]
    if demand := REPLICA_DEMAND.search(message):
        found.append(demand[0])
    if not found:
        return f"[{_LEFT_OUT}]"
    return f"[{_LEFT_OUT}, but for the words: {', '.join(found)}]"

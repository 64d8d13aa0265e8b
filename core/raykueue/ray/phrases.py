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
# KubeRay quotes the state of the container in a pod that it has deleted.
EXIT_CODE = re.compile(r"ExitCode:([0-9]{1,3})\b")


class Phrase(StrEnum):
    INVALID_METADATA = "metadata is invalid"
    OVER_RESOURCE_QUOTA = "exceeded quota"
    NODE_SHORT_OF_MEMORY = "resource: memory"
    NOT_FOUND = "not found"
    NON_EXISTENT = "non-existent"
    ALREADY_EXISTS = "already exists"
    BAD_REQUEST = "400 Bad Request"
    CONFLICT = "conflict"
    OOM_KILLED = "Reason:OOMKilled"
    IS_INVALID = "is invalid"
    LIVENESS_FAILED = "Liveness probe failed"
    STARTUP_FAILED = "Startup probe failed"
    # The kubelet evicts a pod for what it has written itself.
    OVER_STORAGE_LIMIT = "exceeds the total limit of containers"
    OVER_CONTAINER_STORAGE = "exceeded its local ephemeral storage limit"
    OVER_VOLUME_LIMIT = "Usage of EmptyDir volume"


def only_phrases(message: str) -> str:
    """Return a stand-in for a message that may not be passed on."""
    found: list[str] = [phrase for phrase in Phrase if phrase in message]
    found += (match[0] for form in (REPLICA_DEMAND, EXIT_CODE) if (match := form.search(message)))
    if not found:
        return f"[{_LEFT_OUT}]"
    return f"[{_LEFT_OUT}, but for the words: {', '.join(found)}]"

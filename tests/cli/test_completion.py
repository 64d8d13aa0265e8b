import pytest

from kubectl_raykueue.cli.completion import complete
from tests.support.sandbox.store import RECORDINGS

EXAMPLE = ["--snapshot", str(RECORDINGS / "example-0.19" / "cluster.json")]


@pytest.mark.parametrize(
    ("words", "expected"),
    [
        (["q"], ["queued", "queues"]),
        (["help", "q"], ["queued", "queues"]),
        ([*EXAMPLE, "-n", "v"], ["vision"]),
        ([*EXAMPLE, "-n", "vision", "v"], ["version"]),
        (["status", "--so"], ["--sort-by"]),
        (["status", "-o", "w"], ["wide"]),
        (["status", "--state=Qu"], ["Queued"]),
        (["status", *EXAMPLE, "-n", "v"], ["vision"]),
        (["why", *EXAMPLE, "-n", "search", ""], ["reindex", "reranker"]),
        (["why", *EXAMPLE, "-n", "search", "rayjob/"], ["rayjob/reindex"]),
        (["why", *EXAMPLE, "-n", "search", "rayservice", ""], ["reranker"]),
        (["cohorts", *EXAMPLE, "res"], ["research"]),
        (["why", "--kubeconfig", "/nowhere", ""], []),
    ],
)
def test_completion(words, expected):
    assert complete(words) == (expected, 4)


def test_completion_leaves_files_to_the_shell():
    assert complete(["check", "-f", ""]) == ([], 0)

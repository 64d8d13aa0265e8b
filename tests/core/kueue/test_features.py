import pytest

from raykueue.kueue.features import Feature, Features, Release, gates_in
from tests.support import builders as b
from tests.support.states import state_of

ELASTIC = "ElasticJobsViaWorkloadSlices"


@pytest.mark.parametrize(
    ("release", "has"),
    [
        ((16, 9), False),
        ((17, 5), False),
        ((17, 6), True),
        ((18, 1), False),
        ((18, 2), True),
        ((20, 0), True),
    ],
)
def test_a_backport_counts_from_its_own_patch(release, has):
    assert Features(Release(*release)).has(Feature.CHARGES_REDIS_CLEANUP) is has


@pytest.mark.parametrize(
    ("arguments", "gates"),
    [
        ("--config=c --feature-gates=A=true,B=false --v=2", {"A": True, "B": False}),
        ("--feature-gates A=true, B=1", {"A": True, "B": True}),
        ("-feature-gates=A=true --feature-gates=B=true", {"B": True}),
        ("--zap-log-level=2", {}),
    ],
)
def test_gates_on_a_command_line(arguments, gates):
    assert gates_in(arguments) == gates


@pytest.mark.parametrize(
    ("image", "release"),
    [
        ("example.test/kueue/kueue:v0.14.3", (14, 3)),
        ("example.test:5000/kueue:v20260823-v0.20.0-devel-12-gff69552@sha256:0.1.2", (20, 0)),
        ("example.test/kueue@sha256:abc", None),
    ],
)
def test_the_release_comes_from_the_image(image, release):
    features = state_of([b.kueue_deployment(image, "queue", "batch")]).kueue.features
    assert (features.release, features.known) == (release or (19, 2), bool(release))


@pytest.mark.parametrize(
    ("tag", "flags", "configured", "groups", "refusal"),
    [
        ("v0.19.2", [], {}, 17, None),
        ("v0.18.0", [], {}, 10, "at most 9 worker groups"),
        ("v0.17.8", [], {}, 1, f"has {ELASTIC} off"),
        ("v0.17.8", [f"--feature-gates={ELASTIC}=true"], {}, 7, None),
        ("v0.17.8", [], {ELASTIC: True}, 7, None),
        ("v0.19.2", [], {ELASTIC: False}, 1, f"has {ELASTIC} off"),
        ("v0.13.9", [], {ELASTIC: True}, 1, "v0.13.9 cannot autoscale"),
    ],
)
def test_check_answers_for_the_kueue_that_runs(
    plugin, saved, tag, flags, configured, groups, refusal
):
    config = b.with_metadata(
        b.kueue_config(featureGates=configured), name="queue-manager-config", namespace="batch"
    )
    decoy = b.kueue_config(featureGates={ELASTIC: bool(refusal)})
    snapshot = saved(b.kueue_deployment(f"kueue:{tag}", "queue", "batch", flags), decoy, config)
    obj = b.ray(
        queue="main",
        groups=[b.group(f"g{n}") for n in range(groups)],
        annotations={"kueue.x-k8s.io/elastic-job": "true"},
        enableInTreeAutoscaling=True,
    )
    [item] = plugin("check", "-f", saved(obj), "--snapshot", snapshot, "-o", "json").items
    said = [each["message"] for each in item["findings"] if each["rule"] == "kueue"]
    assert [refusal in each for each in said] == [True] * bool(refusal)
    assert item["podSets"][0]["usage"]["cpu"] == ("1500m" if tag == "v0.19.2" else "1")

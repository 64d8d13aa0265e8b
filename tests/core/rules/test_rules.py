import copy
import random
from dataclasses import dataclass, field

import jsonpatch
import pytest

from raykueue.k8s.objects import dotted
from raykueue.k8s.patches import Edit, apply_edits
from raykueue.kueue.features import MODELLED, Features, Release
from raykueue.kueue.local_queues import NamespaceQueues, QueueMark
from raykueue.rules import engine
from raykueue.rules.facts import FactsUnavailable
from raykueue.rules.review import Review, RuleSettings
from raykueue.rules.settings import DEFAULT_MODES
from raykueue.state.cluster_state import ClusterState
from tests.support import builders as b
from tests.support.damage import damaged

LEGACY = {"rayNodeType": "head"}
KUBERAY = "system:serviceaccount:ray-system:kuberay-operator"
EVERY_RULE = dict.fromkeys(DEFAULT_MODES, "enforce")


@dataclass
class Facts:
    queues: dict | None = field(default_factory=lambda: {"main": True, "other": False})
    cohorts: dict = field(default_factory=dict)
    managed: bool = True
    release: Release = MODELLED
    state = ClusterState()

    def local_queues(self, namespace, confirmed=False):
        if self.queues is None:
            raise FactsUnavailable("down")
        return NamespaceQueues.of({name: QueueMark(it, "cq") for name, it in self.queues.items()})

    def kueue_manages(self, namespace):
        return self.managed

    def kueue_features(self):
        return Features(self.release)

    def stored(self, resource, namespace, name):
        return self.cohorts.get(name)

    def workloads(self, namespace, job_uid=""):
        return []

    def cohort_parents(self):
        return {name: obj["spec"].get("parentName", "") for name, obj in self.cohorts.items()}

    def why_it_never_starts(self, obj):
        return ""

    def serves_routes(self):
        return True


def review(obj, old=None, modes=None, kind=None, user=KUBERAY, **facts):
    settings = RuleSettings(DEFAULT_MODES | {"submitted-by": "off"} | (modes or {}))
    return Review(kind or obj["kind"], "team", obj, old, Facts(**facts), settings, user=user)


def said(outcome, severity):
    return [str(each) for each in outcome.findings if each.severity == severity]


def test_validation_denies_what_mutation_should_have_labelled():
    assert "did not set the queue" in said(engine.validate(review(b.ray())), "error")[0]
    assert engine.validate(review(b.ray(), old=b.ray(queue="main"))).errors


def test_the_label_comes_with_the_start_parameters_that_kueue_would_make_null():
    bare = b.ray(groups=[b.group(rayStartParams=None)], cluster={"rayVersion": "2.52.0"})
    del bare["spec"]["headGroupSpec"]["rayStartParams"]
    outcome = engine.admit(review(bare))
    spec = outcome.obj["spec"]
    groups = spec["headGroupSpec"], *spec["workerGroupSpecs"]
    assert ([group["rayStartParams"] for group in groups], outcome.findings) == ([{}, {}], [])


def test_warn_mode_only_says_what_enforce_would_do():
    modes = dict.fromkeys(DEFAULT_MODES, "warn")
    outcome = engine.admit(review(b.ray(head=b.pod_template(labels=LEGACY)), modes=modes))
    assert (outcome.patch, outcome.errors) == ([], [])
    warnings = said(outcome, "warning")
    assert len(warnings) == 3
    for words in (
        "would set the queue to main",
        "would put the dashboard",
        "would deny this: delete",
    ):
        assert any(words in each for each in warnings)


def test_off_is_silent():
    outcome = engine.admit(review(b.ray(labels=LEGACY), modes=dict.fromkeys(DEFAULT_MODES, "off")))
    assert (outcome.patch, outcome.findings) == ([], [])


@pytest.mark.parametrize(
    ("obj", "mode", "undecided"),
    [(b.ray(), "enforce", True), (b.ray(), "warn", False), (b.ray(queue="x"), "enforce", False)],
)
def test_missing_facts_matter_only_where_a_decision_needs_them(obj, mode, undecided):
    outcome = engine.admit(review(obj, modes={"default-queue": mode}, queues=None))
    assert bool(outcome.undecided) is undecided
    assert not outcome.findings


def test_several_defaults_are_denied_before_kueue_can_pick_default():
    queues = {"a": True, "b": True, "default": False}
    errors = said(engine.mutate(review(b.ray(labels=LEGACY), queues=queues)), "error")
    assert len(errors) == 2
    assert "(a, b)" in errors[0]
    assert "rayNodeType" in errors[1]


def test_the_label_can_be_removed_where_kueue_will_never_resume_the_object():
    outcome = engine.admit(review(b.ray(), old=b.ray(queue="main", suspend=True), managed=False))
    assert (outcome.patch, outcome.findings) == ([], [])


def test_kueue_resuming_a_job_is_left_alone():
    old = b.ray("RayJob", queue="main", suspend=True)
    assert engine.admit(review(b.ray("RayJob", queue="main"), old)).patch == []


def test_an_object_being_deleted_is_never_denied_or_changed():
    old = b.with_metadata(b.ray(queue="main"), deletionTimestamp="2026-01-01T00:00:00Z")
    outcome = engine.admit(review(b.ray(labels=LEGACY), old))
    assert (outcome.patch, outcome.findings) == ([], [])


@pytest.mark.parametrize(
    ("obj", "advice"),
    [
        (b.ray("RayJob", shutdownAfterJobFinishes=False), "spec.shutdownAfterJobFinishes"),
        (b.ray(cluster={"enableInTreeAutoscaling": True}), "elastic-job"),
    ],
)
def test_what_kueue_will_refuse_is_labelled_anyway_with_a_warning(obj, advice):
    outcome = engine.admit(review(obj))
    assert [each["path"] for each in outcome.patch] == ["/metadata/labels"]
    [warning] = said(outcome, "warning")
    assert warning.startswith("raykueue chose queue main")
    assert advice in warning


_POD = ("spec", "headGroupSpec", "template", "spec")
_SELECTOR = {"matchExpressions": [{"key": "rayNodeType", "operator": "Exists"}]}
_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_FIELD = {"fieldRef": {"fieldPath": "metadata.labels['rayNodeType']"}}


@pytest.mark.parametrize(
    ("path", "value", "fix"),
    [
        (("metadata", "labels"), LEGACY, "delete"),
        (("spec", "headGroupSpec", "labels"), LEGACY, "delete"),
        (("spec", "headGroupSpec", "headService", "metadata", "labels"), LEGACY, "delete"),
        (("spec", "headGroupSpec", "headService", "spec", "selector"), LEGACY, "use the key"),
        (
            (*_POD, "affinity", "podAffinity", _REQUIRED),
            [{"labelSelector": _SELECTOR}],
            "use the key",
        ),
        (
            (*_POD, "affinity", "podAntiAffinity", _PREFERRED),
            [{"podAffinityTerm": {"mismatchLabelKeys": ["rayNodeType"]}}],
            "use the key",
        ),
        (
            (*_POD, "topologySpreadConstraints"),
            [{"labelSelector": {"matchLabels": LEGACY}}],
            "use the key",
        ),
        ((*_POD, "containers", 0, "env"), [{"valueFrom": _FIELD}], "use the key"),
        (
            (*_POD, "volumes"),
            [{"projected": {"sources": [{"downwardAPI": {"items": [_FIELD]}}]}}],
            "use the key",
        ),
        (
            ("spec", "networkPolicy", "head", "egressRules"),
            [{"to": [{"podSelector": _SELECTOR}]}],
            "use the key",
        ),
        ((*_POD, "nodeSelector"), LEGACY, None),
        ((*_POD, "affinity", "podAffinity", _REQUIRED), [{"namespaceSelector": _SELECTOR}], None),
        (("metadata", "annotations"), LEGACY, None),
        (("metadata", "labels"), {"RayNodeType": "head", "x": "rayNodeType"}, None),
    ],
)
def test_where_the_legacy_key_counts(path, value, fix):
    obj, _ = apply_edits(b.ray(), [Edit(path, value)])
    errors = engine.admit(review(obj)).errors
    assert len(errors) == bool(fix)
    for error in errors:
        assert error.message.startswith(fix)
        assert dotted(error.path).startswith(dotted(path))


def test_an_update_is_denied_only_for_a_use_that_it_adds():
    legacy = b.group("old", template=b.pod_template(labels=LEGACY))
    old = b.ray(queue="main", groups=[legacy])
    assert not engine.admit(
        review(b.ray(queue="main", groups=[b.group("new"), legacy]), old)
    ).errors
    added = b.ray(queue="main", groups=[legacy | {"groupName": "new"}, legacy])
    [error] = engine.admit(review(added, old)).errors
    assert error.path[:3] == ("spec", "workerGroupSpecs", 0)


@pytest.mark.parametrize("parent", ["RayJob", "RayService", "RayCronJob"])
def test_an_inherited_legacy_label_only_warns(parent):
    outcome = engine.admit(review(b.owned_by(b.ray(queue="main", labels=LEGACY), b.ray(parent))))
    assert [each.severity for each in outcome.findings] == ["warning"]


def test_a_label_that_kuberay_ignores_warns():
    outcome = engine.admit(review(b.ray(head=b.pod_template(labels={"ray.io/group": "x"}))))
    assert "KubeRay ignores" in said(outcome, "warning")[0]


@pytest.mark.parametrize(
    ("weight", "stored", "severity"),
    [
        (None, "1", None),
        (3, 3, None),
        (0.5, "500m", None),
        (0, 0, "warning"),
        ("-1", "-1", "error"),
        ("1n", "1n", "error"),
        (1e-10, 1e-10, "error"),
        ("2n", "2n", None),
        ("1K", "1K", "error"),
    ],
)
def test_weights(weight, stored, severity):
    outcome = engine.admit(review(b.cohort("c", weight=weight)))
    assert outcome.obj["spec"]["fairSharing"]["weight"] == stored
    assert [each.severity for each in outcome.findings] == [severity] * bool(severity)


def test_a_parents_broken_annotation_gives_the_default_and_a_warning():
    parent = b.cohort("p", annotations={"raykueue.io/default-child-weight": "lots"})
    outcome = engine.admit(review(b.cohort("c", "p"), cohorts={"p": parent}))
    assert outcome.obj["spec"]["fairSharing"]["weight"] == "1"
    assert "lots" in said(outcome, "warning")[0]


def test_a_long_chain_is_walked_without_recursion():
    chain = {f"c{n}": b.cohort(f"c{n}", f"c{n + 1}") for n in range(5000)}
    [error] = engine.validate(review(b.cohort("c5000", "c0"), cohorts=chain)).errors
    assert "c5000 -> c0 -> c1" in error.message
    assert len(error.message) < 400


@pytest.mark.parametrize("seed", range(8))
def test_damaged_objects_get_patches_that_apply_and_need_no_second_pass(seed):
    chance = random.Random(seed)
    wholes = [
        *(
            b.ray(kind, groups=[b.group()], labels={"a": "b"})
            for kind in [*b.RAY_KINDS, "RayCronJob"]
        ),
        b.generated(b.ray()),
        b.owned_by(b.ray("RayJob"), b.ray("RayCronJob")),
        b.cohort("c", "p", 0.5),
        b.cluster_queue("q", "p"),
        b.local_queue(default="true"),
    ]
    patched = 0
    for _ in range(400):
        whole = chance.choice(wholes)
        stored = engine.mutate(review(whole, modes=EVERY_RULE)).obj
        old = damaged(stored, chance) if chance.random() < 0.5 else None
        obj = damaged(whole, chance)
        untouched = copy.deepcopy(obj)
        outcome = engine.mutate(review(obj, old, EVERY_RULE))
        assert obj == untouched
        assert jsonpatch.apply_patch(obj, outcome.patch) == outcome.obj
        assert engine.mutate(review(outcome.obj, old, EVERY_RULE)).patch == []
        assert not engine.validate(review(outcome.obj, old, EVERY_RULE)).undecided
        patched += bool(outcome.patch)
    assert patched > 100


@pytest.mark.parametrize(
    ("user", "is_update", "warns"),
    [("someone", False, True), ("someone", True, False), (KUBERAY, False, False)],
)
def test_a_child_that_a_person_creates_gets_a_warning(user, is_update, warns):
    child = b.owned_by(b.ray(queue="main"), b.ray("RayJob", name="parent"))
    findings = engine.validate(review(child, child if is_update else None, user=user)).findings
    assert [(each.severity, "outside quota" in each.message) for each in findings] == [
        ("warning", True)
    ] * warns


def test_what_kuberay_refuses_gets_a_warning_once():
    obj = b.ray(queue="main", authOptions={"mode": "token"})
    [finding] = engine.admit(review(obj)).findings
    assert (finding.severity, finding.rule) == ("warning", "kuberay-spec")
    assert engine.admit(review(obj, obj)).findings == []


@pytest.mark.parametrize(("minor", "is_queued"), [(14, True), (15, False)])
def test_an_older_kueue_queues_labelled_work_in_any_namespace(minor, is_queued):
    facts, obj = {"managed": False, "release": Release(minor, 0)}, b.ray(queue="main")
    assert bool(engine.admit(review(obj, **facts)).findings) != is_queued
    assert bool(engine.admit(review(b.ray(), obj, **facts)).changes) == is_queued

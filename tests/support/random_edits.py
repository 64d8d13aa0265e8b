"""Edits that a tenant might make to a RayJob or a RayCluster, as merge patches."""

from raykueue.kueue import labels
from tests.support import builders as b


def random_edit(chance, obj):
    """Return an edit's name and its patch. `obj` is used up."""
    edits = _of_either(chance, obj) | (_of_a_job(chance) if obj["kind"] == "RayJob" else {})
    name = chance.choice(sorted(edits))
    return name, edits[name]()


def _of_either(chance, obj):
    cluster = b.cluster_spec(obj)

    def labelled(key, *values):
        return lambda: {"metadata": {"labels": {key: chance.choice(values)}}}

    def annotated(key, *values):
        return lambda: {"metadata": {"annotations": {key: chance.choice(values)}}}

    def in_cluster(**fields):
        return {"spec": {"rayClusterSpec": fields} if obj["kind"] == "RayJob" else fields}

    def in_group(**fields):
        return in_cluster(workerGroupSpecs=[cluster["workerGroupSpecs"][0] | fields])

    def in_head(container=None, **fields):
        containers = [b.head_pod(obj)["containers"][0] | (container or {})]
        return in_cluster(headGroupSpec={"template": {"spec": fields | {"containers": containers}}})

    def suspended(patch):
        patch.setdefault("spec", {})["suspend"] = True
        return patch

    owner = {"apiVersion": "ray.io/v1", "kind": "RayJob", "name": "plain", "controller": True}
    variable = {"name": "STEP", "value": str(chance.random())}
    return {
        "note": annotated("example.com/note", "one", "two"),
        "suspend": lambda: {"spec": {"suspend": True}},
        "resume": lambda: {"spec": {"suspend": chance.choice([False, None])}},
        "limit": labelled(labels.MAX_EXECUTION_LABEL, None, "59", "99999", "4294967296"),
        "limit, suspended": lambda: suspended(labelled(labels.MAX_EXECUTION_LABEL, None, "59")()),
        "queue": labelled(labels.QUEUE_LABEL, None, "", "other"),
        "queue, suspended": lambda: suspended(labelled(labels.QUEUE_LABEL, None, "other")()),
        "prebuilt": lambda: suspended(annotated(labels.PREBUILT_KEY, "none")()),
        "elastic": annotated(labels.ELASTIC_ANNOTATION, None, "true"),
        "owner": lambda: {"metadata": {"ownerReferences": [owner | {"uid": "0"}]}},
        "no owner": lambda: {"metadata": {"ownerReferences": None}},
        "replicas": lambda: in_group(replicas=chance.randrange(3)),
        "group": lambda: in_group(groupName="renamed"),
        "variable": lambda: in_head({"env": [variable]}),
        "variable, suspended": lambda: suspended(in_head({"env": [variable]})),
        "grace": lambda: in_head(terminationGracePeriodSeconds=99999),
        "bad bounds": lambda: in_group(minReplicas=200),
        "bad redis": lambda: in_head({"env": [{"name": "RAY_REDIS_ADDRESS", "value": "redis"}]}),
    }


def _of_a_job(chance):
    def with_one(field, *values):
        return lambda: {"spec": {field: chance.choice(values)}}

    policies = {"onSuccess": {"policy": "DeleteNone"}, "onFailure": {"policy": "DeleteNone"}}
    selector = {"clusterSelector": {"ray.io/cluster": "plain"}, "rayClusterSpec": None}
    return {
        "deadline": with_one("activeDeadlineSeconds", None, -1, 20, 99999),
        "wait": with_one("preRunningDeadlineSeconds", None, -1, 99999),
        "retries": with_one("backoffLimit", -1, 0, 5),
        "ttl": with_one("ttlSecondsAfterFinished", -1, 5, 99999),
        "shutdown": with_one("shutdownAfterJobFinishes", False),
        "deletion": with_one("deletionStrategy", policies),
        "mode": with_one("submissionMode", "InteractiveMode", "HTTPMode", "K8sJobMode"),
        "job id": with_one("jobId", None, "job-1"),
        "environment": with_one("runtimeEnvYAML", "pip: [", "env_vars: {}"),
        "selector": lambda: {"spec": selector},
    }

"""What Kueue refuses in queues, and what KubeRay refuses in Ray objects."""

import pytest

from raykueue.k8s.objects import dotted
from raykueue.ray.validation.kuberay import validate_for_kuberay
from tests.support import builders as b
from tests.support.refused import REFUSED_QUEUES, TOPOLOGY_REQUESTS

V2 = {"enableInTreeAutoscaling": True, "autoscalerOptions": {"version": "v2"}}
ROCKSDB = {"backend": "rocksdb"}
INCREMENTAL = {"type": "NewClusterWithIncrementalUpgrade"}
STEPS = {"gatewayClassName": "a", "intervalSeconds": 1, "stepSizePercent": 10}


@pytest.mark.parametrize(("obj", "field"), REFUSED_QUEUES, ids=range(len(REFUSED_QUEUES)))
def test_kueue(plugin, saved, obj, field):
    flags = "--offline", "--mode=fair-sharing-weight=off", "-f", saved(obj)
    [item] = plugin("check", *flags, "-o", "json").items
    [error] = (each for each in item["findings"] if each["severity"] == "error")
    assert (error["rule"], error["path"].endswith(field)) == ("kueue", True)
    ran = plugin("cohorts", *flags)
    assert (ran.status, error["message"] in ran.err) == (1, True)


@pytest.mark.parametrize(("obj", "words"), TOPOLOGY_REQUESTS, ids=range(len(TOPOLOGY_REQUESTS)))
def test_topology_annotations(plugin, saved, obj, words):
    [item] = plugin("check", "--offline", "-f", saved(obj), "-o", "json").items
    errors = [each["message"] for each in item["findings"] if each["severity"] == "error"]
    assert {words in message for message in errors} == ({True} if words else set())


def test_a_field_that_cannot_be_changed(plugin, saved):
    snapshot = saved(b.local_queue(), b.cluster_queue(), b.cluster_queue("other"))
    ran = plugin("check", "-f", saved(b.local_queue(cluster_queue="other")), "--snapshot", snapshot)
    assert (ran.status, 'cannot be changed from "cq"' in ran.out) == (1, True)


def head(**container):
    template = b.pod_template()
    template["spec"]["containers"][0] |= container
    return template


def env(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def token(version, **more):
    return {"rayVersion": version, "authOptions": {"mode": "token", **more}}


def collector(**values):
    return {"historyServerOptions": {"collectorOptions": {"image": "a", "env": env(**values)}}}


def rules(*given):
    every = [
        {"policy": policy, "condition": {"jobStatus": "FAILED", "ttlSeconds": ttl}}
        for policy, ttl in given
    ]
    return b.ray(
        "RayJob", shutdownAfterJobFinishes=False, deletionStrategy={"deletionRules": every}
    )


def cron(**spec):
    obj = b.ray("RayCronJob")
    return obj | {"spec": obj["spec"] | spec}


@pytest.mark.parametrize(
    ("obj", "field"),
    [
        (
            b.ray(groups=[b.group(resources={"GPU": "1"}, rayStartParams={"num-gpus": "1"})]),
            "resources",
        ),
        (b.ray(groups=[b.group(labels={"a": "b c"})]), "labels.a"),
        (b.ray(groups=[b.group(idleTimeoutSeconds=5)]), "idleTimeoutSeconds"),
        (b.ray(groups=[b.group(idleTimeoutSeconds=5)], cluster=V2), None),
        (b.ray(groups=[b.group(priority=1)], cluster=V2 | {"rayVersion": "2.55.1"}), "priority"),
        (b.ray(groups=[b.group(priority=1)], cluster=V2 | {"rayVersion": "2.100"}), None),
        (b.ray(head=b.pod_template(restartPolicy="Always"), cluster=V2), "restartPolicy"),
        (b.ray(head=head(env=env(RAY_enable_autoscaler_v2="1"))), "env[0]"),
        (b.ray(head=head(env=env(RAY_enable_autoscaler_v2="0")), cluster=V2), "env[0]"),
        (b.ray(autoscalerOptions={"env": env(KUBERAY_GEN_AUTOSCALER_START_CMD="")}), "env[0]"),
        (b.ray(head=head(env=env(RAY_REDIS_ADDRESS="a"))), "env[0]"),
        (
            b.ray(
                head=head(env=env(RAY_REDIS_ADDRESS="a")), annotations={"ray.io/ft-enabled": "true"}
            ),
            None,
        ),
        (b.ray(head=head(env=env(REDIS_USERNAME="a"))), "env[0]"),
        (b.ray(head=head(env=env(REDIS_PASSWORD="a")), gcsFaultToleranceOptions={}), "env[0]"),
        (
            b.ray(annotations={"ray.io/ft-enabled": "true"}, gcsFaultToleranceOptions={}),
            "ft-enabled]",
        ),
        (b.ray(gcsFaultToleranceOptions={"storage": {}}), "storage"),
        (b.ray(gcsFaultToleranceOptions=ROCKSDB | {"redisAddress": "a"}), "redisAddress"),
        (
            b.ray(gcsFaultToleranceOptions=ROCKSDB | {"storage": {"claimName": "a", "size": 1}}),
            "size",
        ),
        (
            b.ray(
                head=head(volumeMounts=[{"mountPath": "/data/gcs"}]),
                gcsFaultToleranceOptions=ROCKSDB,
            ),
            "[0]",
        ),
        (b.ray(cluster=token("")), "mode"),
        (b.ray(cluster=token("2.52")), None),
        (b.ray(cluster=token("2.54.0", enableK8sTokenAuth=True)), "enableK8sTokenAuth"),
        (b.ray(cluster=token("2.55.0", enableK8sTokenAuth=True, secretName="a")), "secretName"),
        (b.ray("RayJob", cluster=token("2.55.0", enableK8sTokenAuth=True)), "enableK8sTokenAuth"),
        (
            b.ray(networkPolicy={"mode": "DenyAllEgress", "head": {"ingressRules": [{}]}}),
            "ingressRules",
        ),
        (b.ray(networkPolicy={"workerGroups": [{"groupName": "a"}]}), "groupName"),
        (b.ray(head=head(env=env(RAY_USE_TLS="1")), tlsOptions={"enabled": True}), "env[0]"),
        (b.ray(cluster=collector(STORAGE_BACKEND="s3")), "env"),
        (b.ray(cluster=collector(STORAGE_BACKEND="s3", S3_REGION="a", POD_IP="a")), "env[2]"),
        (
            b.ray(cluster=collector(STORAGE_BACKEND="azureblob", AZURE_STORAGE_ACCOUNT_URL="a")),
            None,
        ),
        (b.ray(managedBy="me"), "managedBy"),
        (b.ray("RayJob", activeDeadlineSeconds=0), "activeDeadlineSeconds"),
        (b.ray("RayJob", runtimeEnvYAML="pip: [a"), "runtimeEnvYAML"),
        (b.ray("RayJob", runtimeEnvYAML="- pip"), "runtimeEnvYAML"),
        (b.ray("RayJob", runtimeEnvYAML="# nothing yet"), None),
        (
            b.ray(
                "RayJob", head=b.pod_template(restartPolicy="Always"), submissionMode="SidecarMode"
            ),
            "restartPolicy",
        ),
        (
            b.ray("RayJob", deletionStrategy={"onSuccess": {"policy": "DeleteSelf"}}),
            "deletionStrategy",
        ),
        (rules(("DeleteCluster", 5), ("DeleteSelf", 4)), "ttlSeconds"),
        (rules(("DeleteCluster", 5), ("DeleteCluster", 6)), "deletionRules[1]"),
        (rules(("DeleteCluster", 5), ("DeleteSelf", 5)), None),
        (b.ray("RayService", annotations={"ray.io/initializing-timeout": "soon"}), "timeout]"),
        (b.ray("RayService", upgradeStrategy={"type": "Recreate"}), "type"),
        (
            b.ray("RayService", upgradeStrategy=INCREMENTAL | {"clusterUpgradeOptions": STEPS}),
            "type",
        ),
        (
            b.ray(
                "RayService",
                cluster=V2,
                upgradeStrategy=INCREMENTAL
                | {"clusterUpgradeOptions": STEPS | {"maxSurgePercent": 5}},
            ),
            "stepSizePercent",
        ),
        *(
            (cron(schedule=each), "schedule")
            for each in ("0 0 * * 7", "* * * *", "5-1 * * * *", "*/0 * * * *", "TZ=UTC 0 * * * *")
        ),
        *(
            (cron(schedule=each), None)
            for each in ("@daily", "@every 1h30m", "*/5 1,2 ? JAN-mar mon-fri")
        ),
        (cron(timeZone="Mars/Olympus"), "timeZone"),
        (cron(timeZone="Asia/Tokyo"), None),
    ],
)
def test_kuberay(obj, field):
    paths = [dotted(each.path) for each in validate_for_kuberay(obj) if each.certain]
    assert [path.endswith(field or "!") for path in paths] == [True] * bool(field), paths

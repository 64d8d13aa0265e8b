import base64
import json

import pytest

from raykueue.k8s import resources
from raykueue.k8s.objects import map_at
from raykueue.k8s.selectors import NAMESPACE_NAME_LABEL, selects
from raykueue.ray import proxy
from raykueue.ray.proxy import NAME_ANNOTATION
from raykueue_dashboard.reconciler import MADE
from tests.support import builders as b
from tests.support.sandbox import crds, store
from tests.support.sandbox.installation import Installation
from tests.support.sandbox.processes import wait_for

OPERATOR = {"app.kubernetes.io/component": "kuberay-operator"}
EVERYTHING = [
    "ClusterRoleBinding",
    "NetworkPolicy",
    "Route",
    "Secret",
    "Secret",
    "Service",
    "ServiceAccount",
]


def installed(plane, kuberay_namespace="kuberay"):
    values = f"dashboard.enabled=true,dashboard.kuberayNamespace={kuberay_namespace}"
    plane.installation = Installation(plane, f"--set={values}").apply()
    plane.webhook = plane.installation.start_webhook().ready()
    plane.controller = plane.installation.start_controller()
    return plane


def with_routes(plane):
    crds.install_schemaless(plane, resources.ROUTES)
    plane.start_controller_manager(
        "garbage-collector-controller", "serviceaccount-token-controller"
    )
    return plane


@pytest.fixture(scope="module")
def plane(own_plane):
    return with_routes(installed(own_plane))


def made_for(plane, owner):
    query = {"labelSelector": f"raykueue.io/owner-uid={owner['metadata']['uid']}"}
    served = filter(plane.api.version, MADE)
    return [obj for resource in served for obj in store.every(plane, resource, None, **query)]


def complete(plane, owner):
    def attempt():
        made = made_for(plane, owner)
        return sorted(obj["kind"] for obj in made) == EVERYTHING and made

    return wait_for(attempt, "the proxy's resources")


def one(made, kind):
    return next(obj for obj in made if obj["kind"] == kind)


def containers(obj):
    return [each["name"] for each in b.head_pod(obj)["containers"]]


def problems(plane):
    return [
        line for line in plane.controller.log.splitlines() if json.loads(line)["level"] != "info"
    ]


def test_without_the_route_api_nothing_happens(fresh_plane):
    plane = installed(fresh_plane)
    wait_for(lambda: "started" in plane.controller.log)
    obj = store.create(plane, b.ray(namespace="default"))
    assert (containers(obj), made_for(plane, obj)) == (["ray"], [])


@pytest.mark.parametrize(
    ("kind", "longest"), [("RayCluster", 53), ("RayJob", 47), ("RayService", 47)]
)
@pytest.mark.parametrize("naming", ["longest", "generated"])
def test_one_sidecar_and_all_its_resources_come_and_go(plane, ns, kind, longest, naming):
    obj = b.ray(kind, "x" * longest, ns, head=b.pod_template(serviceAccountName="mine"))
    obj = store.create(plane, b.generated(obj) if naming == "generated" else obj)
    pod, made = b.head_pod(obj), complete(plane, obj)
    assert (containers(obj), pod["serviceAccountName"]) == (["ray", "oauth-proxy"], "mine")
    assert "volumeMounts" not in pod["containers"][0]

    tls = one(made, "Service")["metadata"]["annotations"][
        "service.beta.openshift.io/serving-cert-secret-name"
    ]
    needed = {volume["secret"]["secretName"] for volume in pod["volumes"]}
    needed.add(pod["containers"][1]["env"][0]["valueFrom"]["secretKeyRef"]["name"])
    assert needed == {tls} | {each["metadata"]["name"] for each in made if each["kind"] == "Secret"}
    route = one(made, "Route")
    assert len(route["spec"].get("subdomain") or f"{route['metadata']['name']}-{ns}") <= 63

    store.delete(plane, obj)
    wait_for(lambda: not made_for(plane, obj), "the garbage collector")
    assert problems(plane) == []


def test_names_rights_and_the_proxys_own_token(plane, ns):
    obj = store.create(plane, b.ray(namespace=ns))
    made = complete(plane, obj)
    route = one(made, "Route")
    assert (route["metadata"]["name"], route["spec"]["tls"]["termination"]) == (
        "ray-dashboard-work",
        "reencrypt",
    )
    assert one(made, "ServiceAccount")["metadata"]["name"] == "work-oauth-proxy"
    flags = dict(each.split("=", 1) for each in b.head_pod(obj)["containers"][1]["args"])
    right = {"namespace": ns, "resource": "rayclusters", "verb": "update"}
    assert json.loads(flags["--openshift-sar"]) == right | {"resourceAPIGroup": "ray.io"}
    assert json.loads(flags["--openshift-delegate-urls"]) == {"/": right | {"group": "ray.io"}}
    token = wait_for(lambda: plane.api.get(resources.SECRETS, ns, "work-oauth-token").get("data"))[
        "token"
    ]
    plane.kubectl(
        "auth", "can-i", "create", "tokenreviews", "--token", base64.b64decode(token).decode()
    )


def child_of(plane, parent):
    """It is made as KubeRay makes one."""
    metadata = parent["metadata"]
    child = b.make(
        "ray.io/v1",
        "RayCluster",
        "work-abcde",
        metadata["namespace"],
        annotations=metadata["annotations"],
        spec=b.cluster_spec(parent),
    )
    return store.create(plane, b.owned_by(child, parent))


def pod_labels(cluster):
    """Those of its head, and then those of each group of workers."""
    groups = cluster["spec"]["headGroupSpec"], *cluster["spec"].get("workerGroupSpecs", ())
    own = {"ray.io/cluster": cluster["metadata"]["name"]}
    return [map_at(group, "template", "metadata", "labels") | own for group in groups]


def reaches(plane, cluster, port, namespace, labels):
    """Whether a pod with these labels reaches that port on any pod of the cluster."""
    home = cluster["metadata"]["namespace"]

    def is_peer(peer):
        where = peer.get("namespaceSelector", {"matchLabels": {NAMESPACE_NAME_LABEL: home}})
        is_there = selects(where, {NAMESPACE_NAME_LABEL: namespace})
        return is_there and selects(peer.get("podSelector", {}), labels)

    def lets_in(rule):
        ports = [each["port"] for each in rule.get("ports", ())]
        return (not ports or port in ports) and (
            not rule.get("from") or any(map(is_peer, rule["from"]))
        )

    def is_open(pod):
        specs = (each["spec"] for each in store.every(plane, resources.NETWORK_POLICIES, home))
        policies = [spec for spec in specs if selects(spec["podSelector"], pod)]
        return not policies or any(
            lets_in(it) for spec in policies for it in spec.get("ingress", ())
        )

    return any(map(is_open, pod_labels(cluster)))


def test_a_child_shares_its_parents_proxy_and_the_policy_closes_the_way_around(plane, ns):
    job = store.create(plane, b.ray("RayJob", namespace=ns, groups=[b.group()]))
    child = child_of(plane, job)
    assert containers(child) == ["ray", "oauth-proxy"]
    wait_for(
        lambda: (
            one(complete(plane, job), "Service")["spec"]["selector"]["ray.io/cluster"]
            == "work-abcde"
        )
    )
    assert made_for(plane, child) == []
    submitter = {"batch.kubernetes.io/job-name": "work"}
    for caller in [
        (6379, ns, pod_labels(child)[1]),
        (8265, ns, submitter),
        (8265, "kuberay", OPERATOR),
        (8080, "openshift-monitoring", {}),
        (8443, "router", {}),
    ]:
        assert reaches(plane, child, *caller), caller
    for caller in [
        (8265, ns, {}),
        (10001, ns, {}),
        (52365, ns, {}),
        (8265, "elsewhere", OPERATOR),
        (8265, "openshift-monitoring", {}),
    ]:
        assert not reaches(plane, child, *caller), caller


@pytest.mark.parametrize("kind", ["RayJob", "RayService"])
def test_a_cluster_that_starts_while_the_controller_is_down_is_covered(plane, ns, kind):
    parent = store.create(plane, b.ray(kind, namespace=ns, groups=[b.group()]))
    complete(plane, parent)
    assert plane.controller.terminate() == 0
    child = child_of(plane, parent)
    callers = [(8265, ns, {}), (8265, "kuberay", OPERATOR), (6379, ns, pod_labels(child)[1])]
    reached = [reaches(plane, child, *caller) for caller in callers]
    plane.controller = plane.installation.start_controller()
    assert reached == [False, True, True]


def test_the_pods_of_a_deleted_cluster_stay_closed_while_they_stop(plane, ns):
    cluster = store.create(plane, b.ray(namespace=ns))
    complete(plane, cluster)
    store.delete(plane, cluster)
    wait_for(lambda: not made_for(plane, cluster), "the garbage collector")
    assert not reaches(plane, cluster, 8265, "elsewhere", {})


def test_so_is_the_cluster_of_a_parent_that_has_no_pod_labels(fresh_plane):
    """Such a parent was given its proxy by a release that did not label the pods."""
    plane, ns = fresh_plane, "default"
    stem = proxy.proxy_names("RayService", "work").stem
    parent = b.ray("RayService", namespace=ns, annotations={NAME_ANNOTATION: stem})
    b.head_pod(parent)["containers"].append(proxy.sidecar(parent, ns, "proxy"))
    b.head_pod(parent)["volumes"] = proxy.sidecar_volumes(parent)
    parent = store.create(plane, parent)
    complete(with_routes(installed(plane)), parent)
    edited = store.patch(plane, parent, {"metadata": {"labels": {"a": "b"}}})
    assert edited["spec"] == parent["spec"]

    assert plane.controller.terminate() == 0
    child = child_of(plane, parent)
    assert not reaches(plane, child, 8265, ns, {})
    plane.installation.start_controller()
    wait_for(lambda: reaches(plane, child, 8265, "kuberay", OPERATOR))
    assert not reaches(plane, child, 8265, ns, {})


def test_only_the_binding_of_its_role_shows_where_the_operator_runs(fresh_plane):
    plane, ns = installed(with_routes(fresh_plane), kuberay_namespace=""), "default"

    def doctor_says():
        return plane.kubectl("raykueue", "doctor", check=False).stdout

    # The controller names a ClusterRoleBinding after this cluster, for an account of its namespace.
    cluster = store.create(plane, b.ray(name="kuberay-operator", namespace=ns))
    complete(plane, cluster)
    complete(plane, store.create(plane, b.ray(name="later", namespace=ns)))
    assert not any(reaches(plane, cluster, 8265, each, OPERATOR) for each in (ns, "ray-system"))
    assert "cannot find the KubeRay operator" in plane.controller.log
    assert "dashboard.kuberayNamespace" in doctor_says()

    role = "--clusterrole=kuberay-operator", "--serviceaccount=ray-system:kuberay-operator"
    plane.kubectl("create", "clusterrolebinding", "kuberay-operator", *role)
    wait_for(lambda: reaches(plane, cluster, 8265, "ray-system", OPERATOR))
    assert not reaches(plane, cluster, 8265, ns, OPERATOR)
    assert "dashboard.kuberayNamespace" not in doctor_says()


@pytest.mark.parametrize("way", [["apply"], ["apply", "--server-side"], ["replace"]])
def test_the_users_own_file_keeps_the_sidecar(plane, ns, way):
    objects = [
        b.ray(kind, namespace=ns, head=b.pod_template(volumes=[{"name": "v", "emptyDir": {}}]))
        for kind in b.RAY_KINDS
    ]
    plane.kubectl(*(["create"] if way == ["replace"] else way), objects=objects)
    before = [store.read(plane, obj) for obj in objects]
    plane.kubectl(*way, objects=objects)
    assert [store.read(plane, obj)["spec"] for obj in objects] == [obj["spec"] for obj in before]
    for obj in objects:
        b.head_pod(obj)["containers"][0]["image"] = "newer"
    plane.kubectl(*way, objects=objects)
    for obj, old in zip(objects, before, strict=True):
        new = store.read(plane, obj)
        assert b.head_pod(new)["containers"][1:] == b.head_pod(old)["containers"][1:]
        assert b.head_pod(new)["volumes"] == b.head_pod(old)["volumes"]
        complete(plane, new)


@pytest.mark.parametrize(
    "alter",
    [
        lambda obj: b.head_pod(obj)["containers"][1]["args"].append("--skip-auth-regex=.*"),
        lambda obj: b.head_pod(obj)["volumes"][0]["secret"].update(secretName="other"),
        lambda obj: b.head_pod(obj)["containers"][0].update(
            volumeMounts=[{"name": "oauth-proxy-token", "mountPath": "/t"}]
        ),
        lambda obj: obj["spec"]["headGroupSpec"].update(enableIngress=True),
        lambda obj: obj["spec"]["headGroupSpec"].update(serviceType="NodePort"),
        lambda obj: obj["spec"]["headGroupSpec"].update(labels={proxy.POD_LABEL: "other"}),
        lambda obj: b.head_pod(obj).update(hostNetwork=True),
        lambda obj: obj["metadata"]["annotations"].update({NAME_ANNOTATION: "other"}),
    ],
)
def test_altering_the_proxy_is_denied(plane, ns, alter):
    alter(obj := store.create(plane, b.ray(namespace=ns)))
    assert "[dashboard-auth]" in plane.kubectl("replace", objects=[obj], check=False).stderr


def test_kuberays_own_auth_is_left_alone_and_only_when_it_is_on(plane, ns):
    modes = [
        store.create(plane, b.ray(name=mode, namespace=ns, cluster={"authOptions": {"mode": mode}}))
        for mode in ("token", "disabled")
    ]
    assert list(map(containers, modes)) == [["ray"], ["ray", "oauth-proxy"]]


def test_another_writer_causes_no_conflict_and_deleted_resources_come_back(plane, ns):
    obj = store.create(plane, b.ray(namespace=ns))
    for n in range(40):
        obj["metadata"]["labels"] = {"turn": str(n)}
        # A whole-object update fails if anyone else has written in between.
        obj = plane.api.client.send("PUT", store.path_of(plane, obj), obj)
    assert "finalizers" not in obj["metadata"]
    for each in (made := complete(plane, obj)):
        if each["metadata"]["name"] != "work-oauth-token":
            store.delete(plane, each)
    wait_for(
        lambda: (
            not {each["metadata"]["uid"] for each in made}
            & {each["metadata"]["uid"] for each in complete(plane, obj)}
        )
    )
    store.patch(plane, one(made, "NetworkPolicy"), {"spec": {"ingress": [{}]}})
    wait_for(
        lambda: (
            one(complete(plane, obj), "NetworkPolicy")["spec"] == one(made, "NetworkPolicy")["spec"]
        )
    )
    assert problems(plane) == []


def test_a_restart_changes_no_secret_and_sweeps_what_went_meanwhile(plane, ns):
    kept, gone = (store.create(plane, b.ray(name=name, namespace=ns)) for name in ("kept", "gone"))
    complete(plane, kept), complete(plane, gone)
    cookie = plane.api.get(resources.SECRETS, ns, "kept-oauth-cookie")
    assert cookie["data"] != plane.api.get(resources.SECRETS, ns, "gone-oauth-cookie")["data"]
    assert plane.controller.terminate() == 0
    store.delete(plane, gone)
    plane.controller = plane.installation.start_controller()
    wait_for(lambda: not made_for(plane, gone))
    complete(plane, store.create(plane, b.ray(name="later", namespace=ns)))
    assert plane.api.get(resources.SECRETS, ns, "kept-oauth-cookie") == cookie


def test_a_new_proxy_image_leaves_existing_clusters_alone(plane, ns):
    plane.apply(obj := b.ray(namespace=ns))
    before = b.head_pod(store.read(plane, obj))
    plane.webhook.process.kill()
    plane.webhook = plane.installation.start_webhook("--proxy-image=newer").ready()
    plane.kubectl("replace", objects=[obj])
    assert b.head_pod(store.read(plane, obj)) == before
    assert (
        b.head_pod(store.create(plane, b.ray(name="new", namespace=ns)))["containers"][1]["image"]
        == "newer"
    )


def test_someone_elses_account_gets_no_rights(fresh_plane):
    plane, ns = with_routes(installed(fresh_plane)), "default"
    account = store.create(plane, b.make("v1", "ServiceAccount", "work-oauth-proxy", ns))
    obj = store.create(plane, b.ray(namespace=ns))
    wait_for(lambda: "was not made for this dashboard" in plane.controller.log)
    assert store.read(plane, account) == account
    assert [each["kind"] for each in made_for(plane, obj)] == ["NetworkPolicy"]


def test_a_forged_annotation_points_nowhere(fresh_plane):
    plane, ns = with_routes(installed(fresh_plane)), "default"
    victim = store.create(plane, b.ray(name="victim", namespace=ns))
    complete(plane, victim)
    forged = b.make(
        "ray.io/v1",
        "RayCluster",
        "copy",
        ns,
        annotations=victim["metadata"]["annotations"],
        spec=victim["spec"],
    )
    assert "victim" not in json.dumps(store.create(plane, forged)["spec"])

    plane.kubectl(
        "delete",
        "mutatingwebhookconfiguration/0-raykueue",
        "validatingwebhookconfiguration/raykueue",
    )
    wait_for(lambda: containers(store.create(plane, b.generated(b.ray(namespace=ns)))) == ["ray"])
    unguarded = store.create(plane, b.with_metadata(forged, name="unguarded"))
    wait_for(lambda: "did not give" in plane.controller.log)
    assert made_for(plane, unguarded) == []
    complete(plane, victim)

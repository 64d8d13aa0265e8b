import itertools

import pytest

from tests.support import builders as b
from tests.support.sandbox import crds, store
from tests.support.sandbox.control_plane import ControlPlane
from tests.support.sandbox.installation import Installation

_serial = itertools.count()


@pytest.fixture(scope="module")
def bare_plane():
    """A control plane of the module's own, with no CRDs."""
    with ControlPlane() as plane:
        yield plane


@pytest.fixture(scope="module")
def own_plane(bare_plane):
    """The same, with the CRDs of Ray and Kueue, and no webhook."""
    crds.install_ray(bare_plane)
    crds.install_kueue(bare_plane)
    return bare_plane


@pytest.fixture
def fresh_plane():
    """As `own_plane`, for one test that needs it untouched or leaves it damaged."""
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        yield plane


@pytest.fixture(scope="session")
def plane():
    """Shared by many modules, with the webhook as it ships. Each test keeps to its own names."""
    with ControlPlane() as plane:
        crds.install_ray(plane)
        crds.install_kueue(plane)
        selector = {"matchExpressions": [{"key": "unmanaged", "operator": "DoesNotExist"}]}
        plane.apply(
            b.namespace("kueue-system"), b.kueue_config(managedJobsNamespaceSelector=selector)
        )
        plane.webhook = Installation(plane).apply().start_webhook().ready()
        yield plane


@pytest.fixture
def unique():
    return f"t{next(_serial)}"


@pytest.fixture
def ns(plane, unique):
    store.create(plane, b.namespace(unique))
    return unique

import pytest

from tests.sandbox.crds import TEST_DATA


@pytest.fixture(scope="session")
def samples():
    if not TEST_DATA:
        pytest.skip("upstream's samples need RAYKUEUE_TEST_DATA")
    return TEST_DATA / "samples"

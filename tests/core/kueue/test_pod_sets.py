import pytest

from raykueue.k8s.quantities import BadQuantity
from raykueue.kueue.pod_sets import PodSet, read_container


def test_a_bad_limit_is_refused_even_where_python_finds_it_equal_to_the_request():
    container = {"resources": {"requests": {"cpu": 1}, "limits": {"cpu": True}}}
    with pytest.raises(BadQuantity, match=r"resources\.limits\.cpu: True is not a quantity"):
        read_container(container, ())


@pytest.mark.parametrize(
    ("more", "is_same"),
    [
        ({"tolerations": []}, True),
        ({"affinity": {}}, True),
        ({"tolerations": [{"operator": "Exists"}]}, False),
    ],
)
def test_an_empty_placing_field_counts_as_absent(more, is_same):
    spec = {"nodeSelector": {"gpu": "a100"}}
    plain, other = (PodSet("head", 1, each, {"cpu": 1000}) for each in (spec, spec | more))
    assert (plain.outline == other.outline) is is_same

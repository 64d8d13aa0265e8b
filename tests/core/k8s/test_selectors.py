import pytest

from raykueue.errors import RaykueueError
from raykueue.k8s.selectors import parse_selector, selects


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", True),
        ("team=a", True),
        ("team==b", False),
        ("team!=a", False),
        ("other!=a", True),
        ("team in (b, a),tier", True),
        ("team notin (a)", False),
        ("!team", False),
        ("!other, tier>1", True),
        ("tier<1", False),
    ],
)
def test_kubectl_syntax(text, expected):
    assert selects(parse_selector(text), {"team": "a", "tier": "2"}) is expected


@pytest.mark.parametrize("text", ["=a", "a in b", "a=b,", "!a=b", "a b"])
def test_bad_syntax_is_refused(text):
    with pytest.raises(RaykueueError):
        parse_selector(text)

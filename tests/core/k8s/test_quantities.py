import random

import pytest

from raykueue.k8s.quantities import (
    MAX_INT64,
    NANO,
    BadQuantity,
    format_amount,
    format_nanos,
    parse_nanos,
    to_amount,
)


@pytest.mark.parametrize(
    ("written", "nanos"),
    [
        ("1", NANO),
        (2, 2 * NANO),
        (0.1, NANO // 10),
        ("1.", NANO),
        (".5", NANO // 2),
        ("+500m", NANO // 2),
        ("-1k", -1000 * NANO),
        ("1E", 10**18 * NANO),
        ("1E3", 1000 * NANO),
        ("1.5Gi", 1536 * 2**20 * NANO),
        ("0.1n", 1),
        ("9Ei", MAX_INT64 * NANO),
        (" 1 ", NANO),
    ],
)
def test_the_grammar_is_that_of_kubernetes(written, nanos):
    assert parse_nanos(written) == nanos


@pytest.mark.parametrize(
    "written",
    [
        "",
        "NaN",
        "Infinity",
        "1K",
        "1e3Ki",
        "1_000",
        "1 Gi",
        "\u0661",
        "1gi",
        "1e999999",
        "9" * 999,
        True,
        None,
        [1],
        float("nan"),
    ],
)
def test_anything_else_is_refused(written):
    with pytest.raises(BadQuantity):
        parse_nanos(written)


def test_amounts_round_up_as_in_kueue():
    assert to_amount("cpu", parse_nanos("1100u")) == 2
    assert to_amount("memory", parse_nanos("100m")) == 1


def test_formatting_loses_nothing():
    chance = random.Random(1)
    for _ in range(500):
        amount = chance.randrange(1000) * chance.choice([1, 1000, 1024, 2**30, 10**9])
        for resource in ("cpu", "memory", "nvidia.com/gpu"):
            assert to_amount(resource, parse_nanos(format_amount(resource, amount))) == amount
    assert (format_nanos(parse_nanos("1.5")), format_amount("memory", 1536 * 2**20)) == (
        "1500m",
        "1536Mi",
    )

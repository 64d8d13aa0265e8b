"""The one sum over spans."""

from math import inf

import pytest

from raykueue.history.spans import Span, Step, curve, spans_between, total


@pytest.mark.parametrize(
    ("span", "expected"),
    [
        (Span(5, 30, 2), (20, 20, 20)),
        (Span(5, 30, 2, least_amount=1), (10, 20, 20)),
        (Span(5, 30, 2, is_partial=True), (20, 20, inf)),
        (Span(16, 20, 2, window=(10, 20)), (8, 8, 8)),
        (Span(18, 22, 2, window=(0, 22)), (0, 4, 8)),
    ],
)
def test_a_total_has_the_least_and_the_most_within_its_period(span, expected):
    assert total([span], (10, 20)) == expected


def test_a_curve_has_the_mean_of_each_slice():
    spans = list(spans_between([Step(-5, 4), Step(5, 0), Step(10, 2), Step(99, 0)]))
    assert curve(spans, (0, 30), 3) == [2, 2, 2]

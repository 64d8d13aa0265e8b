"""The one loop that packs pods on nodes."""

from collections import Counter

import pytest

from raykueue.diagnosis.node_room import pack


@pytest.mark.parametrize(
    ("requests", "count", "placed", "left"),
    [
        ({"gpu": 2}, 1, 1, [1, 4]),
        ({"gpu": 2}, 2, 2, [1, 2]),
        ({"gpu": 2}, 9, 3, [1, 0]),
        ({"gpu": 4}, 1, 1, [3, 0]),
        ({"gpu": 5}, 1, 0, [3, 4]),
        ({"gpu": 1, "tpu": 1}, 1, 0, [3, 4]),
        ({"gpu": 0}, 9, 9, [3, 4]),
        ({"gpu": 1}, 0, 0, [3, 4]),
    ],
)
def test_each_pod_takes_the_first_room_that_holds_it(requests, count, placed, left):
    rooms = [Counter(gpu=3), Counter(gpu=4)]
    assert pack(requests, count, rooms) == placed
    assert [room["gpu"] for room in rooms] == left

"""What the pages work out with no browser: the pile of bands, and answers that come later."""

import random
import threading
import time

import pytest

from kubectl_raykueue.web.axes import stacked
from kubectl_raykueue.web.later import Later
from raykueue.errors import RaykueueError
from tests.support.sandbox.processes import wait_for


@pytest.mark.parametrize("seed", range(5))
def test_bands_lie_on_each_other_with_no_gap_and_no_overlap(seed):
    chance = random.Random(seed)
    bands = [(*sorted(chance.sample(range(20), 2)), chance.randint(1, 8)) for _ in range(15)]
    piles = stacked(bands)
    for at in (number + 0.5 for number in range(20)):
        top = 0
        for (left, right, height), blocks in zip(bands, piles, strict=True):
            bases = [block.base for block in blocks if block.left < at < block.right]
            assert bases == ([top] if left < at < right else [])
            top += height * len(bases)


@pytest.mark.parametrize("is_long", [False, True])
def test_a_slow_answer_is_not_waited_for_and_the_last_one_stands_in(is_long):
    later, may_end = Later(), threading.Semaphore(0)

    def ask(basis):
        def work():
            may_end.acquire()
            return basis

        return later.ask("question", basis, work, time.monotonic(), is_long=is_long)

    assert ask("first").is_pending
    may_end.release()
    wait_for(lambda: ask("first").value == "first")
    assert ask("second").value == "first"
    may_end.release()
    wait_for(lambda: ask("second").value == "second")


def test_a_failure_is_an_answer():
    def fail():
        raise RaykueueError("refused")

    answer = Later().ask("question", None, fail, time.monotonic() + 30)
    assert (str(answer.error), answer.value) == ("refused", None)

"""What the pages work out with no browser: the pile of bands, and answers that come later."""

import random
import threading
import time

import pytest

from kubectl_raykueue.web.axes import stacked
from kubectl_raykueue.web.later import Later
from kubectl_raykueue.web.prose import prose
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


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("<b>run</b> `a <i>`", "&lt;b&gt;run&lt;/b&gt; <code>a &lt;i&gt;</code>"),
        ("`x 2027-01-01T06:48:22Z`", "<code>x 2027-01-01T06:48:22Z</code>"),
        ("at 2027-13-01T06:48:22Z\u202e", "at 2027-13-01T06:48:22Z\\u202e"),
        (
            "at 2027-01-01T06:48:22Z.",
            'at <time title="2027-01-01T06:48:22Z">Jan 01 12:18:22 IST</time>.',
        ),
    ],
)
def test_a_sentence_has_code_and_local_times_and_is_otherwise_text(text, html):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", "IST-5:30")
            time.tzset()
            assert prose(text) == html
    finally:
        time.tzset()


def test_a_failure_is_an_answer():
    def fail():
        raise RaykueueError("refused")

    answer = Later().ask("question", None, fail, time.monotonic() + 30)
    assert (str(answer.error), answer.value) == ("refused", None)

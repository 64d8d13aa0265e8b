import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

from raykueue_webhook.shared_reads import SharedReads


def test_those_who_ask_during_a_read_share_the_next_and_never_that_one():
    stored, reads, has_begun, may_end = {"team": "old"}, [], threading.Event(), threading.Event()

    def read(key):
        reads.append(value := stored[key])
        has_begun.set()
        may_end.wait()
        return value

    async def ask():
        shared = SharedReads(read, ThreadPoolExecutor())
        first = asyncio.create_task(shared.next("team"))
        await asyncio.to_thread(has_begun.wait)
        stored["team"] = "new"
        impatient, *later = (asyncio.create_task(shared.next("team")) for _ in range(30))
        await asyncio.sleep(0)
        impatient.cancel()
        may_end.set()
        assert isinstance((await shared.next("absent")).exception(), KeyError)
        return [each.result() for each in await asyncio.gather(first, *later)]

    assert asyncio.run(ask()) == ["old", *["new"] * 29]
    assert reads == ["old", "new"]

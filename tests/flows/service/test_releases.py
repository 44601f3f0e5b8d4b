"""A running service follows the workspace."""

import signal
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import cycle

from recsys.publishing.forgotten import Forgotten
from recsys.publishing.workspace import Workspace
from recsys.service.loaded import LoadedRelease
from recsys.serving.on_request import ListRequest
from tests.flows.server.site import alive, eventually
from tests.flows.service.running import serving
from tests.flows.shop import RATINGS

USERS = list(RATINGS["user"].unique()[:40])
ITEMS = sorted(RATINGS["item"].unique())


@contextmanager
def under_load(service):
    """Yields the count of each distinct answer. Two callers keep their connection open."""
    answers, stop = Counter(), threading.Event()

    def call(keeps_open, cart):
        with service.client() as client:
            client.headers["Connection"] = "keep-alive" if keeps_open else "close"
            for user in cycle(USERS):
                asked = client.post("/recommendations", json={"user": user, "items": cart})
                answer = asked.raise_for_status().json()
                listed = tuple(row["item"] for row in answer["items"])
                answers[answer["release"], None if cart else user, listed] += 1
                if stop.wait(0.01):
                    return

    with ThreadPoolExecutor(3) as pool:
        callers = [pool.submit(call, *one) for one in ((True, []), (True, ITEMS[:2]), (False, []))]
        try:
            yield answers
        finally:
            stop.set()
        for caller in callers:
            caller.result()


def test_releases_a_rollback_and_an_erasure_under_load_lose_and_mix_nothing(shop):
    tables, memory = {}, []

    def followed():
        release = shop.current.resolve().name
        tables[release] = shop.table().groupby("user")["item"].agg(tuple)
        eventually(
            lambda: len(service.family()) == 3 and api.get("/health").json()["release"] == release
        )
        count = answers.total()
        eventually(lambda: answers.total() > count + 100)
        memory.append(sum(one.memory_full_info().pss for one in service.family()))
        return release

    with serving(shop.folder, "--workers", "2") as service, service.client() as api:
        assert api.get("/health").status_code == api.get("/recommendations").status_code == 503
        shop.run(models="ease", top=5)
        eventually(lambda: api.get("/health").is_success and len(service.family()) == 3)
        with under_load(service) as answers:
            first = followed()
            shop.refresh(models="ease", top=7)
            second = followed()
            shop.call("rollback")
            assert followed() == first
            shop.call("forget", "U199")
            last = followed()
            assert {
                row["source"] for row in api.get("/recommendations?user=U199").json()["items"]
            } == {"popular"}

        _, *workers = service.family()
        for worker in (one.memory_full_info() for one in workers):
            assert worker.uss < 0.25 * worker.rss
        assert max(memory) < 1.15 * min(memory)
        assert {release for release, _, _ in answers} == {first, second, last}
        for release, user, listed in answers:
            assert len(listed) == (7 if release == second else 5)
            assert user is None or listed == tables[release][user]
        counted = 'recsys_requests_total{route="POST /recommendations",status="2xx"}'
        assert f"{counted} {answers.total()}.0" in api.get("/metrics").text

        workers[0].kill()
        eventually(lambda: len(alive(service.family())) == 3 and workers[0] not in service.family())

        service.family()[0].kill()
        eventually(lambda: not alive(workers) and len(alive(service.family())) == 3)

        damaged = Workspace(shop.workspace).store.find(second)
        (damaged.folder / "models" / "ranker.npz").write_bytes(b"")
        Workspace(shop.workspace).store.make_current(damaged)
        eventually(lambda: "cannot be loaded" in service.log())
        assert "ranker.npz is missing or damaged" in service.log()
        with service.client() as anew:
            assert anew.get("/recommendations").json()["release"] == last

        shop.current.unlink()
        shop.current.mkdir()
        (shop.current / "manifest.json").mkdir()
        eventually(lambda: "cannot be looked up" in service.log())
        with service.client() as anew:
            assert anew.get("/recommendations").json()["release"] == last

        family = service.family()
        service.process.send_signal(signal.SIGKILL)
        eventually(lambda: not alive(family), seconds=20)
    assert "Traceback" not in service.log()


def test_a_user_is_gone_as_soon_as_they_are_forgotten(books, tmp_path):
    """Before the release without them is written, let alone loaded."""
    loaded = LoadedRelease(
        workspace := Workspace(tmp_path), Workspace(books.shop.workspace).store.current()
    )
    carts = [(), ITEMS[:2]]

    def lists(user):
        return [loaded.recommendations(ListRequest(user, cart)) for cart in carts]

    others, anybodys = lists("U002"), lists("")
    assert all(own != usual for own, usual in zip(lists("U001"), anybodys, strict=True))
    Forgotten().adding(["U001"]).write(workspace.forgotten)
    assert lists("U001") == anybodys and lists("U002") == others

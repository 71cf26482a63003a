"""More uploads at once than the server verifies by itself."""

import contextlib
import itertools
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests import browsing
from tests.programs import wait_for
from tests.synthetic import envelope

_senders = itertools.count()


def burst(server):
    """Every fourth body is bad, and each sender gets the answer to its own."""
    bodies = [envelope(next(_senders)) if number % 4 else b"{}" for number in range(64)]
    with ThreadPoolExecutor(32) as pool:
        answers = list(pool.map(server.upload, bodies))
    for body, answer in zip(bodies, answers, strict=True):
        if body == b"{}":
            assert answer.status_code == 400
            assert "Not a signed report" in answer.json()["detail"]
        else:
            assert answer.status_code == 201
            assert server.http.get(f"/api/v1/reports/{answer.json()['id']}").content == body


def rush(server):
    """Until it has helpers, which are returned."""
    return wait_for(lambda: burst(server) or psutil.Process(server.process.pid).children())


def have_ended(helpers):
    for helper in helpers:
        with contextlib.suppress(psutil.NoSuchProcess):
            if helper.status() != psutil.STATUS_ZOMBIE:
                return False
    return True


def test_a_quiet_server_starts_no_helper(server):
    for number in range(10):
        assert server.upload(envelope(number)).status_code == 201
    assert psutil.Process(server.process.pid).children() == []


def test_a_page_is_shown_in_a_rush_and_helpers_end_with_a_killed_server(server, page):
    helpers, shown = rush(server), threading.Event()

    def keep_rushing():
        while not shown.is_set():
            burst(server)

    with ThreadPoolExecutor(1) as pool:
        rushing = pool.submit(keep_rushing)
        try:
            browsing.visit(page, server.url)
        finally:
            shown.set()
        rushing.result()
    assert page.get_by_role("heading", name="Standings").is_visible()
    assert "helper_failed" not in server.log.read_text()
    server.process.kill()
    assert wait_for(lambda: have_ended(helpers))


@pytest.mark.skipif(os.name == "nt", reason="needs signals")
def test_uploads_outlast_a_helper_that_dies_at_its_work(server):
    helpers = rush(server)
    for helper in helpers:
        helper.suspend()
    with ThreadPoolExecutor(1) as pool:
        # A stopped helper keeps the uploads that it is given, so a burst that meets one hangs.
        while True:
            running = pool.submit(burst, server)
            try:
                running.result(timeout=2)
            except TimeoutError:
                break
        for helper in helpers:
            helper.kill()
        running.result()

    helpers = rush(server)
    for process in (*helpers, server.process):
        process.send_signal(signal.SIGINT)
    assert server.process.wait(60) == 0
    assert wait_for(lambda: have_ended(helpers))
    assert "Traceback" not in server.log.read_text()

"""A running `taxi ui`, and a browser on it."""

import os
import shutil
import signal
import socket
import time
from contextlib import contextmanager, suppress
from functools import partial

import pytest
import requests
from playwright.sync_api import sync_playwright


@contextmanager
def browser_page():
    path = (
        os.environ.get("TAXI_TEST_BROWSER")
        or shutil.which("chromium")
        or shutil.which("chromium-browser")
    )
    if not path:
        pytest.skip("no chromium on PATH, and TAXI_TEST_BROWSER is not set")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=path, args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]
        )
        page = browser.new_page(viewport={"width": 1440, "height": 900})
        page.set_default_timeout(60_000)
        yield page
        browser.close()


@contextmanager
def running_ui(site, start=None):
    """`start(port, **options)` can start something other than `taxi ui`."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    start = start or partial(site.spawn, "ui", "--port")
    with (site.root / "ui.log").open("w") as log:
        process = start(port, stdout=log, stderr=log, start_new_session=True)
    try:
        url = f"http://127.0.0.1:{port}"
        wait_until(lambda: _answers(url))
        yield url
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(30)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def graphql(url, query):
    return requests.post(f"{url}/graphql", json={"query": query}, timeout=60).json()["data"]


def wait_until(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.3)


def _answers(url):
    try:
        return requests.get(f"{url}/server_info", timeout=2).ok
    except requests.RequestException:
        return False

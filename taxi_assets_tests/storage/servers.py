"""A loopback S3 and a Redis, each a process of its own for as long as it is needed."""

import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import pytest


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.1)
    return found


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _listening(port, *command):
    def answers():
        with suppress(OSError), socket.create_connection(("127.0.0.1", port)):
            return True
        return False

    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(answers)
            yield
        finally:
            server.kill()


@contextmanager
def s3():
    """Yields the environment for its clients: dummy credentials, and no search for real ones."""
    port = free_port()
    with _listening(port, sys.executable, "-m", "moto.server", "-H", "127.0.0.1", "-p", str(port)):
        yield {
            "AWS_ENDPOINT_URL": f"http://127.0.0.1:{port}",
            "AWS_ACCESS_KEY_ID": "dummy",
            "AWS_SECRET_ACCESS_KEY": "dummy",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
        }


@contextmanager
def redis():
    """Yields its URL."""
    if not shutil.which("redis-server"):
        pytest.skip("Redis is not installed")
    port = free_port()
    with _listening(port, "redis-server", "--bind", "127.0.0.1", "--port", str(port), "--save", ""):
        yield f"redis://127.0.0.1:{port}/0"

import subprocess

import pytest


@pytest.fixture
def small_disk(site):
    site.data.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=24m", "tmpfs", site.data],
        capture_output=True,
        check=False,
    ).returncode:
        pytest.skip("mounting a small disk needs root on Linux")
    yield site.data
    subprocess.run(["umount", "--lazy", site.data], check=True)

"""The `taxi` command of the release that wrote format 0001, taken from git's history."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

COMMIT = "2a9eb6b"
_PROJECT = Path(__file__).parents[2]


class Released:
    """It runs in the current folder with the current settings, so on a Site's data."""

    def __init__(self, folder):
        """Unpacks the release into `folder`, or skips the test if git does not have it."""
        self.folder, archive = folder, folder / "released.zip"
        folder.mkdir(parents=True, exist_ok=True)
        export = ["git", "-C", _PROJECT, "archive", "--output", archive, COMMIT]
        if not shutil.which("git") or subprocess.run(export, capture_output=True).returncode:
            pytest.skip(f"git's history is not here, or does not reach back to {COMMIT}")
        with zipfile.ZipFile(archive) as files:
            files.extractall(folder)

    def python(self, *arguments, status=0):
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            env=os.environ | {"PYTHONPATH": str(self.folder)},
            capture_output=True,
            text=True,
            timeout=300,
        )
        assert result.returncode == status, result.stdout + result.stderr
        return result

    def taxi(self, *arguments, status=0):
        return self.python("-m", "taxi_assets.cli.main", *arguments, status=status)

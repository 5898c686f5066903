"""The `taxi` command of the release that wrote an earlier format, taken from git's history."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

COMMITS = {"0001": "2a9eb6b", "0002": "c65bb89"}
_PROJECT = Path(__file__).parents[2]
_COMMANDS = """
import json, sys
from click.testing import CliRunner
from taxi_assets.cli.main import taxi
results = [CliRunner().invoke(taxi, command) for command in json.loads(sys.argv[1])]
print(json.dumps([(result.exit_code, result.stdout) for result in results]))
"""


class Released:
    """It runs in the current folder with the current settings, so on a Site's data."""

    def __init__(self, folder, format_version="0001"):
        """Unpacks the release into `folder`, or skips the test if git does not have it."""
        self.folder, archive, commit = folder, folder / "released.zip", COMMITS[format_version]
        folder.mkdir(parents=True, exist_ok=True)
        export = ["git", "-C", _PROJECT, "archive", "--output", archive, commit]
        if not shutil.which("git") or subprocess.run(export, capture_output=True).returncode:
            pytest.skip(f"git's history is not here, or does not reach back to {commit}")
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

    def commands(self, *each):
        """Each one's exit status and output. One process runs all, as a start takes seconds."""
        printed = self.python("-c", _COMMANDS, json.dumps(each, default=str)).stdout
        return json.loads(printed.splitlines()[-1])

    def taxi(self, *arguments, status=0):
        return self.python("-m", "taxi_assets.cli.main", *arguments, status=status)

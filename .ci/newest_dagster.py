"""Prints what pip would upgrade to reach the newest Dagster that pyproject.toml allows."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

dependencies = tomllib.loads(Path("pyproject.toml").read_text())["project"]["dependencies"]
pip = [sys.executable, "-m", "pip", "install", "--quiet", "--upgrade", "--dry-run", "--report", "-"]
report = subprocess.check_output(
    [*pip, *(one for one in dependencies if one.startswith("dagster"))]
)
for package in json.loads(report)["install"]:
    print("{name}=={version}".format(**package["metadata"]))

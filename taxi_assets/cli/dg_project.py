"""Following the TaxiComponent of the `dg` project that a command is run in."""

import tomllib
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from taxi_assets.settings import Settings


def following_the_component(settings: Settings) -> Settings:
    """A value with a template is left to the record that the definitions keep: defs/choice.py."""
    for attributes in _components():
        given = {name: value for name, value in attributes.items() if "{{" not in str(value)}
        return settings.choosing(given.get("fleets"), given.get("key_prefix"))
    return settings


def _components() -> Iterator[dict[str, Any]]:
    """`dg` itself reports a file that cannot be read."""
    for file in sorted(file for folder in _defs_folders() for file in folder.rglob("defs.yaml")):
        with suppress(OSError, ValueError, yaml.YAMLError):
            for one in yaml.safe_load_all(file.read_bytes()):
                if isinstance(one, dict) and str(one.get("type")).endswith(".TaxiComponent"):
                    yield dict(one.get("attributes") or {})


def _defs_folders() -> Iterator[Path]:
    for name in ("dg.toml", "pyproject.toml"):
        with suppress(OSError, ValueError, KeyError):
            config = tomllib.loads(Path(name).read_text("utf-8"))
            project = (config if name == "dg.toml" else config["tool"]["dg"])["project"]
            module = project.get("defs_module") or f"{project['root_module']}.defs"
            yield from (Path(root, *module.split(".")) for root in ("src", "."))

"""How much room the data folder and Bronze take."""

import os
import shutil
from contextlib import suppress

from taxi_assets.files import long_form
from taxi_assets.settings import Settings


def disk_use(settings: Settings) -> dict[str, int]:
    """In bytes. A file with several names counts once, in the first folder that has it."""
    data = settings.data_dir
    folders = {"bronze": settings.bronze}
    folders |= {name: data / name for name in ("warehouse", "landing", "quarantine", "dagster")}
    used, seen = dict.fromkeys(folders, 0), set()
    for name, folder in folders.items():
        for parent, _, files in os.walk(long_form(folder)):
            for file in files:
                with suppress(OSError):  # a load may remove it meanwhile
                    found = os.lstat(f"{parent}{os.sep}{file}")
                    if (found.st_dev, found.st_ino) not in seen:
                        seen.add((found.st_dev, found.st_ino))
                        used[name] += found.st_size
    free = shutil.disk_usage(data).free if data.exists() else 0
    return used | {"total": sum(used.values()), "free": free}

"""How much room the data folder and Bronze take."""

import shutil
from contextlib import suppress
from pathlib import Path

from taxi_assets.settings import Settings
from taxi_assets.storage.files import files_below, long_form


def disk_use(settings: Settings) -> dict[str, int]:
    """In bytes. A file with several names counts once, in the first folder that has it."""
    data = settings.data_dir
    folders = {"bronze": settings.bronze}
    folders |= {"warehouse": data / "warehouse"}
    folders |= {name: settings.store / name for name in ("landing", "quarantine")}
    folders |= {"dagster": data / "dagster"}
    used, seen = dict.fromkeys(folders, 0), set()
    for name, folder in folders.items():
        for file in files_below(long_form(folder)):
            with suppress(OSError):  # a load may remove it meanwhile
                found = file.lstat()
                identity = (found.st_dev, found.st_ino) if isinstance(file, Path) else file
                if identity not in seen:
                    seen.add(identity)
                    used[name] += found.st_size
    free = shutil.disk_usage(data).free if data.exists() else 0
    return used | {"total": sum(used.values()), "free": free}

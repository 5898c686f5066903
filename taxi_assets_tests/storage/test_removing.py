"""Removing folders, in stores that have none and in Azure's hierarchical namespace."""

import fsspec
import pytest

from taxi_assets.storage.files import remove
from taxi_assets.storage.objects import ObjectPath, StorageError

FILES = ["day/1/data/a.csv", "day/1/data/deep/b.csv", "day/1/data-2/c", "day/1/d", "day/10/e"]


class AzureError(Exception):
    def __init__(self, error_code):
        self.error_code = error_code


class Hierarchical:
    """As adlfs shows such an account: folders outlast their files, and only empty ones can go."""

    def __init__(self):
        self.kinds = {}

    def invalidate_cache(self):
        pass

    def pipe_file(self, key, content):
        self.kinds[key] = "file"
        while key := key.rpartition("/")[0]:
            self.kinds[key] = "directory"

    def info(self, key):
        if key not in self.kinds:
            raise FileNotFoundError(key)
        return {"name": key, "type": self.kinds[key], "size": 0}

    def find(self, key, detail, withdirs=False):
        below = sorted(name for name in self.kinds if name.startswith(f"{key}/"))
        return {name: self.info(name) for name in below if withdirs or self.kinds[name] == "file"}

    def rm_file(self, key):
        self.info(key)
        if self.find(key, detail=True, withdirs=True):
            raise AzureError("DirectoryIsNotEmpty")
        del self.kinds[key]


@pytest.fixture
def azure(monkeypatch):
    store = Hierarchical()
    monkeypatch.setattr(fsspec, "filesystem", lambda *_, **__: store)
    for name in FILES:
        ObjectPath(f"az://box/{name}").write_bytes(b"")
    return store


def test_folder_goes_after_all_that_it_holds(azure):
    ObjectPath("az://box/day/1/data/deep/b.csv").unlink()  # which leaves an empty folder

    remove(ObjectPath("az://box/day/1"))
    remove(ObjectPath("az://box/day/1"))

    assert sorted(azure.kinds) == ["box", "box/day", "box/day/10", "box/day/10/e"]


def test_rmdir_takes_only_an_empty_folder(azure):
    folder = ObjectPath("az://box/day/10")
    (folder / "e").rmdir()
    folder.rmdir()
    assert (folder / "e").is_file()

    remove(folder / "e")
    folder.rmdir()

    assert not folder.exists()


def test_refusal_to_delete_a_folder_is_not_hidden(azure, monkeypatch):
    def refuse(key):
        raise AzureError("AuthorizationPermissionMismatch")

    monkeypatch.setattr(azure, "rm_file", refuse)

    with pytest.raises(StorageError, match="AuthorizationPermissionMismatch"):
        ObjectPath("az://box/day").rmdir()


def test_folder_and_file_in_s3(bucket):
    for name in FILES:
        (bucket / name).write_bytes(b"a")

    for name in ("day/1/data", "day/1/d", "day/missing"):
        remove(bucket / name)

    assert bucket.files_below() == [bucket / "day/1/data-2/c", bucket / "day/10/e"]

"""Opening what TAXIPIPELINE_API_BASE_URL names: a server, or a mirror of one."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.sources.tlc.mirrors import BucketTlc, FolderTlc
from taxi_assets.storage.objects import ObjectPath, is_storage_url


def open_tlc(settings: Settings, reporter: Reporter) -> Tlc:
    text = settings.api_base_url
    if text.lower().startswith(("http://", "https://")):
        from taxi_assets.sources.tlc.cdn import HttpTlc  # late, as it imports requests

        return HttpTlc(settings, reporter)
    if is_storage_url(text):
        return BucketTlc(ObjectPath(text))
    folder = url2pathname(urlsplit(text).path) if text.lower().startswith("file:") else text
    return FolderTlc(Path(folder).expanduser().resolve())

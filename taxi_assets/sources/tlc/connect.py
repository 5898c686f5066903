"""Opening whichever of the two TAXIPIPELINE_API_BASE_URL names."""

from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

from taxi_assets.runtime.reporter import Reporter
from taxi_assets.settings import Settings
from taxi_assets.sources.tlc.base import Tlc
from taxi_assets.sources.tlc.cdn import HttpTlc
from taxi_assets.sources.tlc.folder import FolderTlc


def open_tlc(settings: Settings, reporter: Reporter) -> Tlc:
    text = settings.api_base_url
    if text.lower().startswith(("http://", "https://")):
        return HttpTlc(settings, reporter)
    folder = url2pathname(urlsplit(text).path) if text.lower().startswith("file:") else text
    return FolderTlc(Path(folder).expanduser().resolve())

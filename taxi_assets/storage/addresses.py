"""Telling addresses from paths, and checking them before anything can repeat their secrets.

Nobody can say which part of a mistyped address is the password, so no message here quotes any.
"""

import re
from urllib.parse import unquote, urlsplit

# From the root, a drive, a share, the home folder or the working folder.
_PLAINLY_A_PATH = re.compile(r"/(?!/)|[A-Za-z]:([\\/]|$)|\\|~|\.\.?[\\/]")
_LIKE_AN_ADDRESS = re.compile(
    r"^(?![A-Za-z]:[^@]*$)[^/\\]*:"  # scheme:, user:password or host:port, but not a drive
    r"|^(https?|s3a?|gs|abfss?|s?ftp)\W?//"  # the colon left out or mistyped
    r"|:.*@"
    r"|\?.*=",
    re.IGNORECASE | re.DOTALL,
)
ESCAPE_THE_PASSWORD = "in a password, write @ as %40, / as %2F, ? as %3F and # as %23"


def looks_like_address(text: str) -> bool:
    if re.search(r"\w\w://", text):
        return True
    return not _PLAINLY_A_PATH.match(text) and bool(_LIKE_AN_ADDRESS.search(text))


def is_sound_http_url(text: str) -> bool:
    """Whether its credentials are where every parser sees them, and so can be left out."""
    try:
        parts = urlsplit(text)
        _ = parts.port  # raises unless it is a number
        (parts.hostname or "").encode("idna")
        unquote(parts.netloc.rpartition("@")[0]).encode("latin-1")  # as Basic authentication does
    except ValueError:
        return False
    return (
        parts.scheme in ("http", "https")
        and is_host(parts.hostname or "")
        and "\\" not in parts.netloc
        # An unescaped /, ? or # in a password ends the host early, and leaves the @ after it.
        and "@" not in parts.path + parts.query + parts.fragment
    )


def is_host(text: str) -> bool:
    return bool(re.fullmatch(r"[\w.:%,\\-]+", text))


def has_unescaped_at_sign(database_url: str) -> bool:
    """SQLAlchemy ends a password at its first @, and takes the rest of it for the host."""
    return bool(re.match(r"[^:]*://[^:/]*:[^@]*@.*@", database_url, re.DOTALL))

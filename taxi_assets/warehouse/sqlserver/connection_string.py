"""Reading a connection string in any of its three forms. No error here repeats any of its text."""

import re
from dataclasses import dataclass, field

import sqlalchemy as sa

from taxi_assets.errors import TaxiError
from taxi_assets.storage.addresses import has_unescaped_at_sign

_KEYWORDS = {
    "Driver": (),
    "DSN": (),
    "Server": ("datasource", "address", "addr", "networkaddress"),
    "Database": ("initialcatalog",),
    "UID": ("userid", "user"),
    "PWD": ("password",),
    "Trusted_Connection": ("integratedsecurity",),
    "Authentication": (),
    "Encrypt": (),
    "TrustServerCertificate": (),
    "HostNameInCertificate": (),
    "ServerCertificate": (),
    "ServerSPN": (),
    "MultiSubnetFailover": (),
    "ApplicationIntent": (),
    "ConnectRetryCount": (),
    "ConnectRetryInterval": (),
    "PacketSize": (),
    "Timeout": ("connecttimeout", "connectiontimeout", "logintimeout"),
}
# .NET settings that mean nothing to ODBC, or that this pipeline chooses itself.
_IGNORED = {"app", "applicationname", "multipleactiveresultsets", "marsconnection", "pooling"}
_IGNORED |= {"persistsecurityinfo", "minpoolsize", "maxpoolsize", "commandtimeout"}
_SWITCHES = ("Trusted_Connection", "Encrypt", "TrustServerCertificate", "MultiSubnetFailover")
_YES_OR_NO = {"true": "yes", "sspi": "yes", "mandatory": "yes", "false": "no", "optional": "no"}
# .NET's names for the ways to log in, without spaces, and ODBC's. ODBC lacks ENTRA_DEFAULT.
ENTRA_DEFAULT = "ActiveDirectoryDefault"
_AUTHENTICATIONS = {
    "SqlPassword": "SqlPassword",
    "ActiveDirectoryPassword": "ActiveDirectoryPassword",
    "ActiveDirectoryIntegrated": "ActiveDirectoryIntegrated",
    "ActiveDirectoryInteractive": "ActiveDirectoryInteractive",
    "ActiveDirectoryServicePrincipal": "ActiveDirectoryServicePrincipal",
    "ActiveDirectoryMsi": "ActiveDirectoryMsi",
    "ActiveDirectoryManagedIdentity": "ActiveDirectoryMsi",
    "ActiveDirectoryWorkloadIdentity": ENTRA_DEFAULT,
    ENTRA_DEFAULT: ENTRA_DEFAULT,
}
# Each Azure cloud's domain for servers, which is also its tokens' scope, and who issues those.
PUBLIC_CLOUD = "database.windows.net"
AUTHORITIES = {
    PUBLIC_CLOUD: "login.microsoftonline.com",
    "database.usgovcloudapi.net": "login.microsoftonline.us",
    "database.chinacloudapi.cn": "login.chinacloudapi.cn",
}

_HOLDS_A_PASSWORD = r"(?i)(pwd|password)\s*[=:]"
_BRACED = r"\{(?:[^}]|\}\})*\}"
_QUOTED = r""""(?:[^"]|"")*"|'(?:[^']|'')*'"""


@dataclass(frozen=True)
class ConnectionString:
    values: dict[str, str] = field(repr=False)

    @classmethod
    def parse(cls, text: str) -> "ConnectionString":
        names = {_plain(k): key for key, others in _KEYWORDS.items() for k in (key, *others)}
        values = {"Encrypt": "yes"}
        for number, (name, value) in enumerate(_pairs(text.strip()), 1):
            if key := names.get(_plain(name)):
                switch = _YES_OR_NO.get(value.lower(), value.lower())
                values[key] = switch if key in _SWITCHES else value
            elif _plain(name) not in _IGNORED:
                raise _unreadable(f"its setting number {number} is not one that is known")
        if "DSN" not in values and not (values.get("Server") and values.get("Database")):
            raise _unreadable("it must name a server and a database")
        # Errors name the server, the database and the user, so a password must not be among them.
        if any(re.search(_HOLDS_A_PASSWORD, v) for key, v in values.items() if key != "PWD"):
            raise _unreadable("a separator is missing before its password")
        if re.search(r"[@=&]|://", values.get("Server", "") + values.get("DSN", "")):
            raise _unreadable("its server must be only a host, with an instance or a port")
        if "Authentication" in values:
            values["Authentication"] = _authentication(values["Authentication"])
        if values.get("Trusted_Connection") == "no":
            del values["Trusted_Connection"]
        if not values.get("Timeout", "0").isdecimal():
            raise _unreadable("its timeout is not a number of seconds")
        size = values.get("PacketSize", "512")
        if not (size.isdecimal() and 512 <= int(size) <= 32768):
            raise _unreadable("its packet size is not a number from 512 to 32768")
        return cls(values)

    @property
    def database(self) -> str:
        return self.values.get("Database", "")

    @property
    def place(self) -> str:
        return f"{self.database} on {self.values.get('Server') or self.values.get('DSN')}".strip()

    @property
    def login_timeout(self) -> int:
        """Nothing in an Azure name says whether it is serverless, which takes longer to wake."""
        return int(self.values.get("Timeout", 60 if self.is_azure else 30))

    @property
    def packet_size(self) -> int | None:
        return min(int(self.values.get("PacketSize", 0)), 32767) or None  # .NET allows one more

    @property
    def azure_domain(self) -> str | None:
        server = self.values.get("Server", "").lower()
        return next((name for name in AUTHORITIES if re.search(rf"\.{name}\b", server)), None)

    @property
    def is_azure(self) -> bool:
        return bool(self.azure_domain)

    def odbc(self, **changes: str | None) -> str:
        values = self.values | {"Timeout": None} | changes
        return ";".join(
            f"{key}={_braced(value)}" for key, value in values.items() if value is not None
        )

    def without_secrets(self, message: str) -> str:
        if password := self.values.get("PWD"):
            for spelling in (password.replace("}", "}}"), password):
                message = message.replace(spelling, "***")
        return message


def _authentication(method: str) -> str:
    for name, odbc_name in _AUTHENTICATIONS.items():
        if _plain(name) == _plain(method):
            return odbc_name
    raise _unreadable(f"its Authentication must be one of {', '.join(_AUTHENTICATIONS)}")


def _pairs(text: str) -> list[tuple[str, str]]:
    if re.match(r"[\w+]+://", text):
        return _url_pairs(text)
    # ODBC protects a value with braces, and .NET with quotes; each takes the other's literally.
    is_odbc = re.search(r"(?i)(^|;)\s*(driver|dsn|pwd)\s*=", text)
    protected = _BRACED if is_odbc else rf"{_QUOTED}|(?=\{{[^}}]*;){_BRACED}"
    setting = re.compile(rf"[\s;]*([^=;]+)=\s*(?:({protected})\s*(?=;|$)|([^;]*))[\s;]*")
    pairs: list[tuple[str, str]] = []
    position = 0
    while position < len(text):
        found = setting.match(text, position)
        if not found:
            raise _unreadable(f"its setting number {len(pairs) + 1} has no `=`")
        name, wrapped, bare = found.groups()
        value = wrapped[1:-1].replace(wrapped[-1] * 2, wrapped[-1]) if wrapped else bare.strip()
        pairs.append((name, value))
        position = found.end()
    return pairs


def _url_pairs(text: str) -> list[tuple[str, str]]:
    try:
        url = sa.make_url(text)
    except (sa.exc.ArgumentError, ValueError):
        raise _unreadable("it is not a valid URL") from None
    if url.get_backend_name() != "mssql":
        raise _unreadable("a URL must begin with mssql")
    query = {name: str(value) for name, value in url.query.items()}
    if "odbc_connect" in query:
        return _pairs(query["odbc_connect"])
    if "@" in f"{url.host}{url.database}" or has_unescaped_at_sign(text):
        raise _unreadable("an @ in a URL's password must be written %40")
    server = url.host and url.host + (f",{url.port}" if url.port else "")
    parts = {"Server" if url.database or url.port else "DSN": server, "Database": url.database}
    parts |= {"UID": url.username, "PWD": url.password}
    if not url.username and "authentication" not in map(_plain, query):
        parts["Trusted_Connection"] = "yes"
    return [(name, value) for name, value in (parts | query).items() if value]


def _plain(name: str) -> str:
    return re.sub(r"[\s_]", "", name).lower()


def _braced(value: str) -> str:
    return value if re.fullmatch(r"[\w.,:\\-]+", value) else "{" + value.replace("}", "}}") + "}"


def _unreadable(why: str) -> TaxiError:
    return TaxiError(
        f"TAXIPIPELINE_CONNECTION_STRING cannot be read: {why}. If the password has a semicolon, "
        "put it in quotes (braces, for ODBC). See docs/reference/sqlserver.md."
    )

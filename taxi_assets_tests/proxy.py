"""A loopback relay in front of a database server, which can break its connections.

Its clients must be other processes: pyodbc can wait for an answer with the interpreter locked.
"""

import select
import socket
import socketserver
import threading
from contextlib import suppress

import sqlalchemy as sa

from taxi_assets.warehouse.sqlserver.server import Server


def is_bulk_copy(first_packet):
    """Its client names the default instance when it greets the server, and ODBC names none."""
    return b"MSSQLServer" in first_packet


def proxy_for(site, cuts=lambda first, sent: False):
    """In front of the server that the site's settings name."""
    if site.settings.ledger_kind == "postgresql":
        url = sa.make_url(site.settings.connection_string.get_secret_value())
        return Proxy(
            (url.host, url.port), lambda port: url.set(port=port).render_as_string(False), cuts
        )
    address = Server(site.settings).address
    host, _, port = address.values["Server"].removeprefix("tcp:").partition(",")
    return Proxy(
        (host, int(port or 1433)), lambda own: address.odbc(Server=f"127.0.0.1,{own}"), cuts
    )


class Proxy:
    """`cuts` is asked with a connection's first packet and the bytes that it has sent so far."""

    def __init__(self, target, connection_string_for_port, cuts):
        self._target, self._cuts = target, cuts
        self._open = set()
        self.idle_seconds = None  # after which it ends a connection, as Azure's gateway does
        self._server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), lambda client, *_: self._relay(client)
        )
        self._server.daemon_threads = True
        self.connection_string = connection_string_for_port(self._server.server_address[1])

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()
        self.cut_all()

    def cut_all(self):
        for one in list(self._open):
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)

    def _relay(self, client):
        with suppress(OSError), socket.create_connection(self._target) as server:
            self._open |= {client, server}
            first, sent, other = None, 0, {client: server, server: client}
            for one in other:
                one.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while ready := select.select(list(other), [], [], self.idle_seconds)[0]:
                if not (data := (source := ready[0]).recv(1 << 16)):
                    return
                first, sent = first or data, sent + len(data) * (source is client)
                if self._cuts(first, sent):
                    return
                other[source].sendall(data)

"""A loopback relay in front of the tests' SQL Server, which can break its connections.

Its clients must be other processes: pyodbc can wait for an answer with the interpreter locked.
"""

import select
import socket
import socketserver
import threading
from contextlib import suppress


def is_bulk_copy(first_packet):
    """Its client names the default instance when it greets the server, and ODBC names none."""
    return b"MSSQLServer" in first_packet


class Proxy:
    """`cuts` is asked with a connection's first packet and the bytes that it has sent so far."""

    def __init__(self, database, cuts=lambda first, sent: False):
        host, _, port = database.server.address.values["Server"].removeprefix("tcp:").partition(",")
        self._target, self._cuts = (host, int(port or 1433)), cuts
        self._open = set()
        self._server = socketserver.ThreadingTCPServer(
            ("127.0.0.1", 0), lambda client, *_: self._relay(client)
        )
        self._server.daemon_threads = True
        own_port = self._server.server_address[1]
        self.connection_string = database.server.address.odbc(Server=f"127.0.0.1,{own_port}")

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
            while data := (source := select.select(list(other), [], [])[0][0]).recv(1 << 16):
                first, sent = first or data, sent + len(data) * (source is client)
                if self._cuts(first, sent):
                    return
                other[source].sendall(data)

"""HTTP servers on the loopback address."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def serving(answer):
    """Yield the URL of a server on which `answer(request)` handles every request."""

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"  # so that connections are kept, as real servers keep them
        disable_nagle_algorithm = True

        def handle_any(self):
            try:
                answer(self)
            except ConnectionError:
                self.close_connection = True

        do_GET = do_HEAD = do_POST = handle_any  # noqa: N815

        def reply(self, status, body=b"", headers=None, sent=None):
            self.send_response(status)
            for name, value in ({"Content-Length": len(body)} | (headers or {})).items():
                if value is not None:
                    self.send_header(name, str(value))
            self.end_headers()
            if self.command != "HEAD":
                self.wfile.write(body[:sent])
            if sent is not None or "Content-Length" in (headers or {}):
                self.close_connection = True

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


class Cdn:
    """Serves a folder as the TLC's CDN does: with ETags, and 403 for what is not there."""

    def __init__(self, folder):
        self.folder = folder
        self.requests = []
        self.agents = set()
        self.faults = []  # functions of (request, body) that answer the next requests instead
        self.blocked = False
        self.sends_etags = True
        self.sends_ranges = False
        self.fails_downloads = False  # but still says what it has

    def __call__(self, request):
        path = self.folder / request.path.partition("?")[0].lstrip("/")
        self.requests.append((request.command, path.name))
        self.agents.add(request.headers["User-Agent"])
        body = path.read_bytes() if path.is_file() else None
        if self.faults:
            return self.faults.pop(0)(request, body)
        if body is None or self.blocked:
            return request.reply(403, b"<Error><Code>AccessDenied</Code></Error>")
        if self.sends_ranges and (asked := request.headers.get("Range")):
            part = body[int(asked.removeprefix("bytes=")) :]
            span = f"bytes {len(body) - len(part)}-{len(body) - 1}/{len(body)}"
            return request.reply(206, part, {"Content-Range": span})
        if self.fails_downloads and request.command == "GET":
            return request.reply(503)
        if not self.sends_etags:
            return request.reply(200, body)
        etag = f'"{hashlib.md5(body).hexdigest()}"'
        if request.headers.get("If-None-Match") == etag:
            return request.reply(304, headers={"ETag": etag})
        return request.reply(200, body, {"ETag": etag})

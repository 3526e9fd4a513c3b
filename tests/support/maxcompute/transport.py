"""HTTP on loopback."""

import contextlib
import socket
import sys
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote
from xml.sax.saxutils import escape


@dataclass
class Request:
    """`service` is the first step of the URL's path, "api" or "tunnel"; `path` is the rest."""

    method: str
    service: str
    path: str
    query: dict
    headers: object = field(repr=False)
    body: bytes = field(repr=False)

    @property
    def target(self):
        """The path and query, less the two parameters that PyODPS adds to everything."""
        kept = [(name, value) for name, value in self.query.items() if name not in ("curr_project", "curr_schema")]
        query = "&".join(f"{name}={value}" if value else name for name, value in kept)
        return f"{self.path}?{query}" if query else self.path


@dataclass
class Reply:
    body: str | bytes = ""
    status: int = 200
    headers: dict = field(default_factory=dict)


def elements(**texts):
    return "".join(f"<{tag}>{escape(str(text))}</{tag}>" for tag, text in texts.items())


class Server(ThreadingHTTPServer):
    """Serves `respond`, a function from a Request to a Reply, or to None to cut the connection."""

    daemon_threads = False
    request_queue_size = 128

    def __init__(self, respond):
        super().__init__(("127.0.0.1", 0), Handler)
        self.respond = respond
        self.connections = set()
        self.crashes = []
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def process_request(self, request, client_address):
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request):
        self.connections.discard(request)
        super().close_request(request)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            self.crashes.append(sys.exception())
            super().handle_error(request, client_address)

    def stop(self):
        self.shutdown()
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def exchange(self):
        location, _, query = self.path.partition("?")
        service, _, path = unquote(location).removeprefix("/").partition("/")
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        parameters = dict(parse_qsl(query, keep_blank_values=True))
        reply = self.server.respond(Request(self.command, service, f"/{path}", parameters, self.headers, body))
        if reply is None:
            self.close_connection = True
            return
        content = reply.body.encode() if isinstance(reply.body, str) else reply.body
        self.send_response(reply.status)
        headers = {"Content-Type": "application/xml; charset=utf-8", "Content-Length": len(content)} | reply.headers
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = exchange

    def log_message(self, *_):
        pass

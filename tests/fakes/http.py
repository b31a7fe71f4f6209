"""
A small loopback HTTP server for stateful fakes to build on.

Subclass ``FakeServer``, write ``respond``, and use the instance as a context manager. ``respond`` runs
on one thread per connection, so guard state with ``self.lock`` where requests can overlap.
"""

import json
import socket
import ssl
import sys
import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlsplit


@dataclass
class Request:
    method: str
    path: str  # percent-decoded, without the query
    query: dict[str, str]
    headers: Message  # names are case-insensitive
    body: bytes
    target: str  # path and query as sent

    def json(self):
        return json.loads(self.body)

    def form(self):
        return dict(parse_qsl(self.body.decode(), keep_blank_values=True))


@dataclass
class Response:
    """``body`` is bytes, text, a dict or list to send as JSON, or an iterator of bytes to send in chunks."""

    status: int = 200
    body: bytes | str | dict | list | Iterable[bytes] = b""
    headers: dict[str, str] = field(default_factory=dict)


@dataclass
class Fault:
    kind: str
    when: Callable[[Request], bool]
    times: int
    response: Response | None = None


class FakeServer:
    def __init__(self):
        self.requests: list[Request] = []
        self.lock = threading.RLock()
        self._faults: list[Fault] = []
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.fake = self
        self.port = self._server.server_port
        self.url = f"http://127.0.0.1:{self.port}"

    def use_tls(self, certificate):
        """Serve https, with a file that holds a certificate and its key. Call it before the server starts."""
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate)
        self._server.socket = tls.wrap_socket(self._server.socket, True, do_handshake_on_connect=False)
        self.certificate, self.url = certificate, f"https://127.0.0.1:{self.port}"
        return self

    def respond(self, request: Request) -> Response:
        raise NotImplementedError

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self._server.shutdown()
        self._server.server_close()

    def reset(self):
        """Forget requests and queued faults, so that one server can serve many tests."""
        with self.lock:
            self.requests.clear()
            self._faults.clear()

    # A fault hits the next `times` requests that match `when`: a part of the path, or a test of the request.

    def fail(self, status, body=b"", headers=None, *, when="", times=1):
        """Answer with this status and do nothing."""
        self._queue("status", when, times, Response(status, body, headers or {}))

    def drop(self, *, when="", times=1):
        """Hang up and do nothing."""
        self._queue("drop", when, times)

    def lose_reply(self, *, when="", times=1):
        """Do the work, then hang up without answering."""
        self._queue("lose", when, times)

    def cut_reply(self, *, when="", times=1):
        """Do the work, then hang up halfway through the body."""
        self._queue("cut", when, times)

    def _queue(self, kind, when, times, response=None):
        matches = when if callable(when) else lambda request: when in request.path
        with self.lock:
            self._faults.append(Fault(kind, matches, times, response))

    def _receive(self, request):
        with self.lock:
            self.requests.append(request)
            for fault in self._faults:
                if fault.times > 0 and fault.when(request):
                    fault.times -= 1
                    return fault.kind, fault.response
        return None, None


class _Server(ThreadingHTTPServer):
    request_queue_size = 128

    def handle_error(self, request, client_address):
        if not isinstance(sys.exc_info()[1], ConnectionError | ssl.SSLError):
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *args):
        pass

    def serve(self):
        parts = urlsplit(self.path)
        query = dict(parse_qsl(parts.query, keep_blank_values=True))
        request = Request(self.command, unquote(parts.path), query, self.headers, self._body(), self.path)
        fault, response = self.server.fake._receive(request)
        if fault not in ("status", "drop"):
            response = self.server.fake.respond(request)
        if fault not in ("drop", "lose"):
            self._send(response, cut=fault == "cut")
        if fault in ("drop", "lose", "cut"):
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = serve

    def _body(self):
        if self.headers.get("Transfer-Encoding", "").lower() != "chunked":
            return self._exactly(int(self.headers.get("Content-Length", 0)))
        chunks = []
        while size := int(self.rfile.readline().split(b";")[0] or b"-1", 16):
            chunks.append(self._exactly(size))
            self.rfile.readline()
        self.rfile.readline()
        return b"".join(chunks)

    def _exactly(self, size):
        data = self.rfile.read(size)
        if len(data) != size:
            raise ConnectionAbortedError("The client hung up in the middle of its request")
        return data

    def _send(self, response, cut):
        body, headers = response.body, dict(response.headers)
        if isinstance(body, dict | list):
            body = json.dumps(body)
            headers.setdefault("Content-Type", "application/json; charset=utf-8")
        if isinstance(body, str):
            body = body.encode()
        if isinstance(body, bytes):
            headers.setdefault("Content-Length", str(len(body)))
        elif "Content-Length" not in headers:
            headers["Transfer-Encoding"] = "chunked"
        self.send_response(response.status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "HEAD":
            return
        chunked = "Transfer-Encoding" in headers
        for chunk in filter(None, [body] if isinstance(body, bytes) else body):
            data = b"%x\r\n%b\r\n" % (len(chunk), chunk) if chunked else chunk
            if cut:
                self.wfile.write(data[: len(data) // 2])
                return
            self.wfile.write(data)
        if chunked:
            self.wfile.write(b"0\r\n\r\n")

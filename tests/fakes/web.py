"""A web server that serves files from memory, and misbehaves on request."""

import hashlib
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        server.requests.append((self.path, self.headers))
        body = server.files.get(self.path)
        status, headers = server.replies.pop(0) if server.replies else (404 if body is None else 200, {})
        body = body() if callable(body) else body
        body = body if status == 200 else b""
        self.send_response(status)
        usual = {"Content-Length": len(body), "ETag": f'"{hashlib.md5(body).hexdigest()}"'}
        for name, value in {**usual, **server.headers, **headers}.items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def web_server():
    """
    Yield a server. ``files`` maps a path to bytes or a function. ``replies`` holds the next answers as
    ``(status, headers)``. ``headers`` go with every answer, and None removes one.
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files, server.replies, server.requests, server.headers = {}, [], [], {}
        server.url = f"http://127.0.0.1:{server.server_port}"
        server.handle_error = lambda *_: None  # a client may hang up after the headers
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()

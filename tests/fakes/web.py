"""A web server that serves files from memory, and misbehaves on request."""

import hashlib

from tests.fakes.http import FakeServer, Response


class FakeWeb(FakeServer):
    """
    ``files`` maps a path to bytes or a function. ``replies`` holds the next answers as ``(status, headers)``.
    ``headers`` go with every answer, and None removes one.
    """

    def __init__(self):
        super().__init__()
        self.files, self.replies, self.headers = {}, [], {}

    def respond(self, request):
        body = self.files.get(request.target)
        status, extra = self.replies.pop(0) if self.replies else (404 if body is None else 200, {})
        body = body() if callable(body) else body
        body = body if status == 200 else b""
        headers = {
            "ETag": f'"{hashlib.md5(body).hexdigest()}"',
            "Connection": "close",
            **self.headers,
            **extra,
        }
        return Response(status, body, {name: str(v) for name, v in headers.items() if v is not None})

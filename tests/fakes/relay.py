"""Stands in front of a loopback server, to record its requests and to misbehave as any fake can."""

import httpx

from tests.fakes.http import FakeServer, Response


class Relay(FakeServer):
    def __init__(self, upstream):
        super().__init__()
        self._client = httpx.Client(base_url=upstream, timeout=60, trust_env=False)

    def __exit__(self, *error):
        super().__exit__(*error)
        self._client.close()

    def respond(self, request):
        reply = self._client.request(
            request.method, request.target, headers=request.headers.items(), content=request.body
        )
        return Response(reply.status_code, reply.content, {"Content-Type": "application/json"})

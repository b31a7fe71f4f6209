"""A Slack incoming webhook that keeps what it is sent, and refuses what Slack would."""

import html

from tests.fakes.http import FakeServer, Response

TOKEN = "T000/B000/webhook-secret"


class FakeSlack(FakeServer):
    conn_id = "slack"

    def __init__(self):
        super().__init__()
        self.posts: list[dict] = []
        self.fields = {"conn_type": "slackwebhook", "password": f"{self.url}/services/{TOKEN}"}

    @property
    def messages(self):
        """The text of each post, as a reader sees it."""
        return [html.unescape("\n".join(_sections(post)) or post["text"]) for post in self.posts]

    def reset(self):
        super().reset()
        self.posts.clear()

    def respond(self, request):
        if request.path != f"/services/{TOKEN}":
            return Response(404, "no_service")
        post = request.json()
        sections = _sections(post)
        if not (post.get("text") or sections):
            return Response(400, "no_text")
        if len(sections) > 50 or not all(1 <= len(section) <= 3000 for section in sections):
            return Response(400, "invalid_blocks")
        self.posts.append(post)
        return Response(200, "ok")


def _sections(post):
    return [block["text"]["text"] for block in post.get("blocks", [])]

"""An OpenAI-style chat endpoint that says what a test tells it to, and keeps what it was sent."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from pydantic import SecretStr


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(body)
        reply = self.server.reply(body["messages"][-1]["content"])
        self.send_response(reply if isinstance(reply, int) else 200)
        self.send_header("Content-Type", "text/event-stream" if body.get("stream") else "application/json")
        self.end_headers()
        if isinstance(reply, int):
            return
        if not body.get("stream"):
            self.wfile.write(json.dumps({"choices": [{"message": {"content": "".join(reply)}}]}).encode())
            return
        for piece in reply:
            if piece is None:
                return
            self.wfile.write(f"data: {json.dumps({'choices': [{'delta': {'content': piece}}]})}\r\n\r\n".encode())
        self.wfile.write(b'data: {"choices": [], "usage": {}}\n\ndata: [DONE]\n\n')

    def log_message(self, *_):
        pass


class Chat(ThreadingHTTPServer):
    """`reply` is given the prompt. It gives a status, or the pieces of a text, among which None hangs up."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests, self.reply = [], lambda _: "It is so [1]."

    @property
    def sent(self):
        return json.dumps(self.requests, ensure_ascii=False)


@contextmanager
def chatting(services, **changes):
    """Makes it the installation's endpoint meanwhile."""
    with Chat() as chat:
        threading.Thread(target=chat.serve_forever, args=(0.01,), daemon=True).start()
        before, url = services.settings, SecretStr(f"http://127.0.0.1:{chat.server_port}/v1")
        services.settings = before.model_copy(update={"chat_url": url, **changes})
        try:
            yield chat
        finally:
            services.settings = before
            chat.shutdown()

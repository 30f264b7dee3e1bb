"""A loopback HTTP server that records what is posted to it."""

import json
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@contextmanager
def listening(answer=lambda body: (200, {}), read=lambda headers, body: json.loads(body)):
    """Gives its URL, and the bodies received, as `read` gives them. `answer` gives the status and body for each."""
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(read(self.headers, self.rfile.read(int(self.headers["Content-Length"]))))
            status, body = answer(received[-1])
            data = json.dumps(body).encode()
            self.send_response(status)
            self.send_header("Content-Length", str(len(data)))
            self.end_headers()
            self.wfile.write(data)

        def log_message(self, *_):
            """Keeps the test's output clean."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()

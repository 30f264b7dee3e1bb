"""The few calls of the Docker API that the launcher makes. A container is a process that gets only what it is sent."""

import json
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.deploy.compose import IMAGE_ENVIRONMENT
from tests.support.servers import HOST


def serve_engine(stack):
    """Gives the requests to create a container, by its id."""
    created = {}

    def start(name):
        image = {key: stack.local(value, name) for key, value in IMAGE_ENVIRONMENT.items()}
        sent = dict(each.split("=", 1) for each in created[name]["Env"])
        # A path that the daemon passes on leads, in the new container, to that container's own disk.
        own = {
            key: value.replace(str(stack.folder / "daemon"), str(stack.folder / name)) for key, value in sent.items()
        }
        stack.spawn(name, created[name]["Cmd"], image | own)

    class Handler(BaseHTTPRequestHandler):
        def answer(self, body):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(body).encode())

        def do_GET(self):
            if self.path.endswith("/version"):
                return self.answer({"ApiVersion": "1.44"})
            name = self.path.split("/")[3]
            running = name in stack.processes and stack.processes[name].poll() is None
            return self.answer({"Id": name, "State": {"Status": "running" if running else "exited"}})

        def do_POST(self):
            name = self.path.split("/")[3]
            if name.startswith("create"):
                name = f"run-{uuid.uuid4().hex}"
                created[name] = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            elif self.path.endswith("/start"):
                start(name)
            self.answer({"Id": name})

        def log_message(self, *_):
            pass

    server = stack.enter_context(ThreadingHTTPServer((HOST, 0), Handler))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    stack.callback(server.shutdown)
    stack.docker_host = f"tcp://{HOST}:{server.server_port}"
    return created

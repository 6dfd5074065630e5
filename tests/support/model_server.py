"""A predict server on loopback, whose answers a test decides."""

import json
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Answer:
    """Anything other than a plain list of predictions. A status of None drops the connection."""

    status: int | None
    body: object = "no"
    headers: dict = field(default_factory=dict)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request)
        self.server.connections.add(self.client_address)
        self.server.last_path, self.server.last_headers = self.path, self.headers
        answer = self.server.predict(request["instances"])
        if not isinstance(answer, Answer):
            answer = Answer(200, {"predictions": answer})
        if answer.status is None:
            self.close_connection = True
            return
        body = answer.body if isinstance(answer.body, bytes) else json.dumps(answer.body).encode()
        with suppress(ConnectionError):
            self.send_response(answer.status)
            for name, value in {"Content-Length": len(body), **answer.headers}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64

    @property
    def url(self):
        return f"http://127.0.0.1:{self.server_port}/predict"

    @property
    def instances(self):
        return [instance for request in self.requests for instance in request["instances"]]

    def handle_error(self, request, client_address):
        """Clients are killed and time out on purpose."""


def sums(instances):
    return [sum(instance) for instance in instances]


@contextmanager
def model_server(predict=sums, port=0):
    """`predict` takes the instances, and returns the predictions or an Answer."""
    with _Server(("127.0.0.1", port), _Handler) as server:
        server.predict, server.requests, server.connections = predict, [], set()
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

"""An OpenAI-compatible server on loopback, whose answers a test scripts."""

import json
import socket
import threading
import zlib
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple


class Answer(NamedTuple):
    body: object
    status: int = 200
    headers: tuple = ()


DROP, TORN = Answer(None, 0), Answer(None, 1)


def completion(content, finish_reason="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish_reason}
    return Answer({"choices": [choice], "usage": {"prompt_tokens": 10, "completion_tokens": 3}})


def failure(status, message="Something failed.", headers=(), **fields):
    return Answer({"error": {"message": message, **fields}}, status, headers)


def steady(request):
    """A move that depends on the conversation alone."""
    move = ("up", "down", "left", "right", "pass")[zlib.crc32(repr(request["messages"]).encode()) % 5]
    return completion(json.dumps({"thoughts": "Hm.", "action": move}))


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.server.requests.append(request | {"headers": dict(self.headers)})
        is_ours = self.path == "/v1/chat/completions"
        answer = self.server.answer(request) if is_ours else Answer("<html>Not found</html>", 404)
        if answer in (DROP, TORN):
            self.wfile.write(b"HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{" * (answer is TORN))
            self.close_connection = True
            self.connection.shutdown(socket.SHUT_RDWR)
            return
        content = (answer.body if isinstance(answer.body, str) else json.dumps(answer.body)).encode()
        self.send_response(answer.status)
        for name, value in (*answer.headers, ("Content-Length", len(content))):
            self.send_header(name, value)
        with suppress(ConnectionError):
            self.end_headers()
            self.wfile.write(content)

    def log_message(self, *arguments):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 256


@contextmanager
def serving(answer=steady):
    """Yields the server, with its `url` and the `requests` so far. Its `answer` may be replaced."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()

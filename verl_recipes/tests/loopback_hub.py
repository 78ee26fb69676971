"""As much of the model hub as it takes to fetch one model, on loopback."""

import hashlib
import json
import shutil
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from transformers import AutoModelForCausalLM

NAME, COMMIT = "someone/sharded", "c0" * 20


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        path, files = urlsplit(self.path).path, self.server.files
        if "/tree/" in path:
            listed = [{"type": "file", "path": n, "size": len(c), "oid": _hash(c)} for n, c in files.items()]
            content = json.dumps(listed if path.endswith(("main", COMMIT)) else []).encode()
        elif path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            content = json.dumps({"id": NAME, "sha": COMMIT, "siblings": siblings}).encode()
        else:
            content = files.get(path.rpartition("/")[2])
        self.send_response(404 if content is None else 200)
        found = {"X-Error-Code": "EntryNotFound"} if content is None else {"ETag": _hash(content)}
        for name, value in {"X-Repo-Commit": COMMIT, "Content-Length": len(content or b""), **found}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(content or b"")

    do_HEAD = do_GET

    def log_message(self, *arguments):
        pass


def _hash(content):
    return hashlib.sha1(content).hexdigest()


@contextmanager
def hub_with_sharded_model(tiny, folder):
    """Yields the environment variables that lead to it, with an empty cache."""
    model = shutil.copytree(tiny, folder / "served", ignore=shutil.ignore_patterns("*.safetensors"))
    AutoModelForCausalLM.from_pretrained(tiny).save_pretrained(model, max_shard_size="200KB")
    (model / "README.md").write_text("A model.")
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.files = {path.name: path.read_bytes() for path in model.iterdir()}
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield {
                "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
                "HF_HOME": str(folder / "cache"),
                "HF_HUB_CACHE": str(folder / "cache/hub"),
                "HF_HUB_OFFLINE": "0",
                "no_proxy": "127.0.0.1",
            }
        finally:
            server.shutdown()

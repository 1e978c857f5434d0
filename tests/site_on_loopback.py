import contextlib
import functools
import hashlib
import http.server
import threading


@contextlib.contextmanager
def serving(file, module, monkeypatch):
    """Serves `file` as the archive of the data set that `module` reads."""
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=file.parent)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        content = file.read_bytes()
        published = module.PUBLISHED._replace(
            url=f"http://127.0.0.1:{server.server_port}/{file.name}?download=1",
            size=len(content),
            sha256=hashlib.sha256(content).hexdigest(),
        )
        monkeypatch.setattr(module, "PUBLISHED", published)
        try:
            yield
        finally:
            server.shutdown()

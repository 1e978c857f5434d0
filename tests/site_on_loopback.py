import contextlib
import hashlib
import http.server
import re
import threading


@contextlib.contextmanager
def serving(file, module, monkeypatch, faults=(), obeys_ranges=True):
    """Serves `file` as the archive of the data set that `module` reads.

    The first requests each meet one of `faults`: an HTTP status, a "page", or a "drop" or "stall"
    after 50,000 bytes. It yields the list of each request's path and first byte.
    """
    faults, asked, finished = list(faults), [], threading.Event()

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            start = int(re.match(r"bytes=(\d+)-", self.headers["Range"])[1])
            asked.append((self.path, start))
            fault = faults.pop(0) if faults else None
            if isinstance(fault, int):
                return self.send_error(fault)
            if fault == "page":
                return self.wfile.write(
                    b"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\nSign in"
                )
            content = file.read_bytes()[start * obeys_ranges :]
            self.send_response(206 if obeys_ranges else 200)
            self.send_header("Content-Length", len(content))
            self.send_header("Content-Encoding", "gzip")  # as Apache may label a .tar.gz
            self.end_headers()
            with contextlib.suppress(ConnectionError):
                self.wfile.write(content[:50_000] if fault else content)
            return fault == "stall" and finished.wait()

        def log_message(self, *_):
            pass

    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        content = file.read_bytes()
        published = module.PUBLISHED._replace(
            url=f"http://127.0.0.1:{server.server_port}/{file.name}?download=1",
            size=len(content),
            sha256=hashlib.sha256(content).hexdigest(),
        )
        monkeypatch.setattr(module, "PUBLISHED", published)
        try:
            yield asked
        finally:
            finished.set()
            server.shutdown()

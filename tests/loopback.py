"""An HTTP server for tests to be the other end of."""

import json
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread


class Handler(BaseHTTPRequestHandler):
    def setup(self):
        super().setup()
        if isinstance(self.connection, ssl.SSLSocket):
            self.protocol_version = "HTTP/1.1"  # which keeps the connection open

    def do_GET(self):
        self.server.asked.append(self.path)
        found = self.server.pages.get(self.path)
        if callable(found):
            found(self)
        else:
            self.reply(404 if found is None else 200, found or b"")

    def do_POST(self):
        self.server.posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.reply(200)

    def reply(self, status, body=b"", **headers):
        self.send_response(status)
        for name, value in ({"Content_Length": len(body)} | headers).items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *arguments):
        pass


def certified(host, certificate):
    """A server's TLS context, with a self-signed certificate that is written to that path."""
    key = certificate.with_suffix(".key")
    command = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:prime256v1"
    names = f"-subj /CN={host} -addext subjectAltName=DNS:{host}"
    subprocess.run(
        [*command.split(), *names.split(), "-keyout", key, "-out", certificate],
        check=True,
        capture_output=True,
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    return context


@contextmanager
def listening(tls=None):
    """`pages` has bytes or a function for each path; `asked` lists the requests."""
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as running:
        running.pages, running.asked, running.posted = {}, [], []
        if tls:
            running.socket = tls.wrap_socket(running.socket, server_side=True)
        running.address = f"http{'s' if tls else ''}://127.0.0.1:{running.server_port}"
        Thread(target=running.serve_forever, args=[0.01], daemon=True).start()
        yield running
        running.shutdown()

"""A reverse proxy that puts the bridge under a path, and can lose its connections."""

import http.client
import socket
import threading
from contextlib import closing, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

PREFIX = "/tools/gangway"


class Proxy(ThreadingHTTPServer):
    # A browser asks for many of the console's files at once.
    request_queue_size = 64

    def __init__(self, bridge):
        super().__init__(("127.0.0.1", 0), Forwarder)
        self.bridge = urlsplit(bridge).netloc
        self.url = f"http://127.0.0.1:{self.server_port}{PREFIX}/"
        self.is_down = False
        self.streams = []
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def go_down(self):
        self.is_down = True
        for stream in self.streams:
            with suppress(OSError):
                stream.shutdown(socket.SHUT_RDWR)


class Forwarder(BaseHTTPRequestHandler):
    def forward(self):
        if self.server.is_down or not self.path.startswith(f"{PREFIX}/"):
            self.send_error(502 if self.server.is_down else 404)
            return
        if self.headers["accept"] == "text/event-stream":
            self.server.streams.append(self.connection)
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        bridge = http.client.HTTPConnection(self.server.bridge)
        with closing(bridge), suppress(OSError):
            path = self.path.removeprefix(PREFIX)
            bridge.request(self.command, path, body, dict(self.headers))
            response = bridge.getresponse()
            self.send_response_only(response.status)
            for name, value in response.getheaders():
                if name.lower() != "transfer-encoding":
                    self.send_header(name, value)
            self.end_headers()
            while piece := response.read1():
                self.wfile.write(piece)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = forward

    def log_message(self, *_):
        pass

"""Serves the working directory on loopback, and acts as a proxy for other loopback servers. It prints its port.

Arguments: the name of its certificate, or `socks` for a SOCKS 5 proxy; the newest version of TLS. It ends with its input.
"""

import http.server
import select
import socket
import ssl
import sys
import threading


def relay(client, port):
    with socket.create_connection(("127.0.0.1", port)) as server:
        while True:
            ready = select.select([client, server], [], [])[0][0]
            data = ready.recv(1 << 16)
            if not data:
                return
            (server if ready is client else client).sendall(data)


class Web(http.server.SimpleHTTPRequestHandler):
    def do_CONNECT(self):
        self.send_response(200)
        self.end_headers()
        relay(self.connection, int(self.path.split(":")[1]))

    def translate_path(self, path):
        return path.split("/")[-1]


class Socks(Web):
    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\5\0")
        name_length = self.rfile.read(5)[4]
        port = int.from_bytes(self.rfile.read(name_length + 2)[-2:], "big")
        self.wfile.write(b"\5\0\0\1" + bytes(6))
        relay(self.connection, port)


name, newest = sys.argv[1:]
server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Socks if name == "socks" else Web)
if name != "socks":
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(f"{name}.pem", f"{name}.key")
    context.maximum_version = ssl.TLSVersion[newest]
    server.socket = context.wrap_socket(server.socket, server_side=True)
threading.Thread(target=server.serve_forever, daemon=True).start()
print(server.server_port, flush=True)
sys.stdin.read()

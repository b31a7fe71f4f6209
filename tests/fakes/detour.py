"""
A loopback proxy for client libraries whose HTTPS hosts can't be changed.

With ``env`` set, it ends TLS for the domains it was given, hands their traffic to a fake, and refuses
every other host. It never connects anywhere but to a fake.
"""

import datetime
import select
import socket
import socketserver
import ssl
import threading
from contextlib import suppress

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

HOSTS = ["*.salesforce.com", "*.my.salesforce.com", "*.googleapis.com"]


class Detour(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Tunnel)
        self.ports = {}  # a fake's port by the domain that it stands in for
        certificate = folder / "detour.pem"
        certificate.write_bytes(_self_signed())
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(certificate)
        self.url = f"http://127.0.0.1:{self.server_address[1]}"
        self.env = {
            "HTTPS_PROXY": self.url,
            "https_proxy": self.url,
            "REQUESTS_CA_BUNDLE": str(certificate),
        }

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()


class _Tunnel(socketserver.StreamRequestHandler):
    disable_nagle_algorithm = True

    def handle(self):
        host = self.rfile.readline().split()[1].decode().rpartition(":")[0]
        while self.rfile.readline().strip():
            pass
        port = self.server.ports.get(".".join(host.split(".")[-2:]))
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" if port else b"HTTP/1.1 403 Forbidden\r\n\r\n")
        if not port:
            return
        with (
            suppress(OSError),
            self.server.tls.wrap_socket(self.connection, server_side=True) as client,
            socket.create_connection(("127.0.0.1", port)) as fake,
        ):
            fake.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                source = select.select([client, fake], [], [])[0][0]
                if not (data := source.recv(1 << 18)):
                    return
                (fake if source is client else client).sendall(data)


def _self_signed():
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name.from_rfc4514_string("CN=detour")
    now, day = datetime.datetime.now(datetime.UTC), datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(
            name, name, key.public_key(), x509.random_serial_number(), now - day, now + day
        )
        .add_extension(x509.SubjectAlternativeName([x509.DNSName(host) for host in HOSTS]), critical=False)
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return certificate.public_bytes(pem) + private

"""A real FTP or FTPS server, in this process."""

import datetime
import ipaddress
import logging
import threading
from contextlib import contextmanager

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pyftpdlib.authorizers import DummyAuthorizer
from pyftpdlib.handlers import FTPHandler, TLS_FTPHandler
from pyftpdlib.ioloop import IOLoop
from pyftpdlib.servers import FTPServer

LOGIN, PASSWORD = "district", "ftp-secret"


def write_certificate(path):
    """Write a self-signed certificate for 127.0.0.1, with its key."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "test server")])
    day = datetime.timedelta(days=1)
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    pem = serialization.Encoding.PEM
    secret = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    path.write_bytes(certificate.public_bytes(pem) + secret)
    return path


@contextmanager
def ftp_server(root, certificate=None, without=()):
    """Yield a folder's server. With a certificate it insists on TLS. It lacks the commands ``without``."""
    logging.getLogger("pyftpdlib").setLevel(logging.WARNING)
    logging.getLogger("pyftpdlib").addHandler(logging.NullHandler())
    base = TLS_FTPHandler if certificate else FTPHandler

    class Handler(base):
        authorizer = DummyAuthorizer()
        proto_cmds = {name: spec for name, spec in base.proto_cmds.items() if name not in without}
        auth_failed_timeout = 0.001
        certfile, ssl_context = certificate and str(certificate), None
        tls_control_required = tls_data_required = True
        refused_logins = []

        def on_login_failed(self, username, password):
            self.refused_logins.append(username)

    Handler.authorizer.add_user(LOGIN, PASSWORD, str(root), perm="elradfmwMT")
    server = FTPServer(("127.0.0.1", 0), Handler, ioloop=IOLoop())
    stop = threading.Event()

    def serve():
        while not stop.is_set():
            server.ioloop.loop(0.01, blocking=False)
        server.close_all()

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield server
    finally:
        stop.set()
        thread.join()

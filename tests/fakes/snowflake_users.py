"""
Snowflake's logins and user administration at the wire, which fakesnow lacks.

A key-pair login is checked as Snowflake documents it: the token must name the account, the login and a
registered key's fingerprint, and carry that key's signature.
"""

import base64
import gzip
import hashlib
import json
import re
import uuid
from dataclasses import dataclass, field

import jwt
from cryptography.hazmat.primitives import serialization

from tests.fakes.ftp import write_certificate
from tests.fakes.http import FakeServer, Response

ACCOUNT, ADMIN, PASSWORD = "DISTRICT", "ROTATOR", "MARKER-password"
SLOTS = ("RSA_PUBLIC_KEY", "RSA_PUBLIC_KEY_2")

_NAME = r'(?P<name>\w[\w$]*|"[^"]+")'
_DESCRIBE = re.compile(rf"DESC USER {_NAME}")
_SLOT = "|".join(SLOTS)
_ALTER = re.compile(
    rf"ALTER USER {_NAME} (?:SET (?P<set>{_SLOT})='(?P<key>[^']+)'|UNSET (?P<unset>{_SLOT}));?"
)


def public_der(private_pem):
    key = serialization.load_pem_private_key(private_pem, None, unsafe_skip_rsa_key_validation=True)
    return key.public_key().public_bytes(
        serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
    )


def _fingerprint(der):
    return "SHA256:" + base64.b64encode(hashlib.sha256(der).digest()).decode()


@dataclass
class User:
    login: str
    keys: dict = field(default_factory=dict)  # DER by slot
    disabled: bool = False


class FakeSnowflakeUsers(FakeServer):
    def __init__(self, folder):
        super().__init__()
        self.use_tls(write_certificate(folder / "server.pem"))
        self.reset()

    def reset(self):
        super().reset()
        self.users = {ADMIN: User(ADMIN)}
        self.events = []
        self.value_column, self.unset = "value", "null"  # The manual says property_value.
        self._sessions = {}

    @property
    def fields(self):
        extra = {"account": ACCOUNT.lower(), "host": "127.0.0.1", "port": self.port}
        return {"conn_type": "snowflake", "login": ADMIN, "password": PASSWORD, "extra": extra}

    def respond(self, request):
        body = gzip.decompress(request.body) if request.headers["Content-Encoding"] else request.body
        with self.lock:
            if request.path == "/session/v1/login-request":
                return self._log_in(json.loads(body)["data"])
            if request.path == "/queries/v1/query-request":
                if self._sessions[request.headers["Authorization"].split('"')[1]] != ADMIN:
                    return _refuse("003001", "Insufficient privileges to operate on user")
                return self.execute(json.loads(body)["sqlText"])
        return Response(body={"success": True, "data": None})

    def _log_in(self, data):
        login = data["LOGIN_NAME"].upper()
        name, user = next(((n, u) for n, u in self.users.items() if u.login == login), (None, None))
        if data.get("AUTHENTICATOR") == "SNOWFLAKE_JWT":
            if not user or user.disabled or not (slot := self._signer(user, data["TOKEN"])):
                return _refuse("390144", "JWT token is invalid.")
            self.events.append(f"{name} logs in with {slot}")
        elif (name, data.get("PASSWORD")) != (ADMIN, PASSWORD):
            return _refuse("390100", "Incorrect username or password was specified.")
        token = f"MARKER-{uuid.uuid4().hex}"
        self._sessions[token] = name
        parameters = [{"name": "AUTOCOMMIT", "value": True}]
        session = {"token": token, "masterToken": token, "sessionId": 1, "parameters": parameters}
        return Response(body={"success": True, "data": session})

    def _signer(self, user, token):
        subject = f"{ACCOUNT}.{user.login}"
        for slot, der in user.keys.items():
            key, issuer = serialization.load_der_public_key(der), f"{subject}.{_fingerprint(der)}"
            try:
                jwt.decode(
                    token, key, ["RS256"], issuer=issuer, subject=subject, options={"require": ["exp"]}
                )
            except jwt.InvalidTokenError:
                continue
            return slot
        return None

    def execute(self, sql):
        if not (statement := _DESCRIBE.fullmatch(sql) or _ALTER.fullmatch(sql)):
            return _refuse("001003", "SQL compilation error: syntax error")
        name = statement["name"].strip('"') if '"' in statement["name"] else statement["name"].upper()
        if not (user := self.users.get(name)):
            return _refuse("002003", f"User '{name}' does not exist or not authorized.")
        if statement.re is _DESCRIBE:
            keys = [[f"{s}_FP", _fingerprint(user.keys[s]) if s in user.keys else self.unset] for s in SLOTS]
            return _rows(["property", self.value_column], [["NAME", name], ["LOGIN_NAME", user.login], *keys])
        if statement["set"]:
            user.keys[statement["set"]] = base64.b64decode(statement["key"])
        else:
            user.keys.pop(statement["unset"], None)
        self.events.append(
            f"{name} {'sets' if statement['set'] else 'unsets'} {statement['set'] or statement['unset']}"
        )
        return _rows(["status"], [["Statement executed successfully."]])


def _rows(columns, rows):
    text = {
        "type": "text",
        "nullable": True,
        "length": 999,
        "byteLength": 999,
        "precision": None,
        "scale": None,
    }
    data = {"rowtype": [{"name": name, **text} for name in columns], "rowset": rows, "total": len(rows)}
    return Response(body={"success": True, "data": {**data, "queryResultFormat": "json"}})


def _refuse(code, message):
    return Response(body={"success": False, "code": code, "message": message, "data": {}})

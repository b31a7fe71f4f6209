"""Logs in to Salesforce with what a connection holds, and stays logged in."""

from __future__ import annotations

import json
import logging
import re
from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

import jwt
import requests
from airflow.sdk.log import mask_secret
from simple_salesforce import SalesforceAuthenticationFailed, SalesforceLogin

from airflow_provider_edu.exceptions import ConfigurationError, LoginError
from airflow_provider_edu.hooks.retrying import TRANSIENT_STATUSES, retry
from airflow_provider_edu.hooks.support.keys import private_key_pem, read_key_file
from airflow_provider_edu.hooks.support.sessions import check_reply, reaching

if TYPE_CHECKING:
    from airflow.sdk import Connection

log = logging.getLogger(__name__)

DEFAULT_VERSION = "62.0"
_SOAP_LOGIN_VERSION = "62.0"  # later versions drop the call
_TIMEOUT = (20, 150)  # Salesforce may work on a query for two minutes before it answers
_WHAT = "Logging in to Salesforce"


class SalesforceSession(requests.Session):
    """A session that times out, and that logs in again when Salesforce ends it."""

    def __init__(self, connection: Connection) -> None:
        super().__init__()
        self._connection = connection
        self._settings = {
            name.removeprefix("extra__salesforce__"): value
            for name, value in connection.extra_dejson.items()
            if value
        }
        self.version = self._version()
        self.token = self.instance = ""

    def log_in(self) -> None:
        """Use the first of the connection's logins that Salesforce accepts. Each is tried once."""
        refusals = []
        for name, login in self._logins():
            try:
                self.token, self.instance = retry(login)
            except SalesforceAuthenticationFailed as error:
                # Without a code of Salesforce's the message is a whole page, which may repeat the request.
                reason = error if isinstance(error.code, str) else "not by Salesforce; check the domain"
                refusals.append(f"the {name} login was refused ({reason})")
                continue
            mask_secret(self.token)
            if refusals:
                log.warning("Used the %s login, as %s", name, "; ".join(refusals))
            return
        if refusals:
            raise LoginError(f"{self._origin}: {'; '.join(refusals)}")
        raise ConfigurationError(
            f"{self._origin} holds no whole login. Give domain (your My Domain), consumer_key and "
            "consumer_secret; or a username, consumer_key and private_key; or a username and a password."
        )

    def request(self, method: Any, url: Any, *args: Any, **options: Any) -> requests.Response:
        """Send a request, with the current token if it carries one."""
        options["timeout"] = options.get("timeout") or _TIMEOUT
        options["proxies"] = options.get("proxies") or self._proxies()
        headers = options["headers"] = dict(options.get("headers") or {})
        send = partial(super().request, method, url, *args, **options)
        if str(url).endswith(("/services/oauth2/token", f"/services/Soap/u/{_SOAP_LOGIN_VERSION}")):
            with reaching(_WHAT):
                reply = send()
            # SOAP refuses a login with status 500.
            if reply.status_code in TRANSIENT_STATUSES and b"exceptionCode" not in reply.content:
                check_reply(reply, _WHAT)
            return reply
        if "Authorization" not in headers or not str(url).startswith(f"https://{self.instance}/"):
            return send()
        headers["Authorization"] = f"Bearer {self.token}"
        if (reply := send()).status_code != 401:
            return reply
        reply.close()
        self.log_in()
        headers["Authorization"] = f"Bearer {self.token}"
        return send()

    @property
    def _origin(self) -> str:
        return f"Salesforce connection {self._connection.conn_id!r}"

    def _logins(self) -> Iterator[tuple[str, Any]]:
        # simple-salesforce picks a flow by which arguments it gets, so each gets only its own.
        setting, user, password = self._settings.get, self._connection.login, self._connection.password
        key, secret = setting("consumer_key"), setting("consumer_secret")
        mask_secret([secret or "", password or "", setting("security_token", "")])
        if setting("auth_type") == "direct" and password:
            host = re.sub(r"^https?://|/.*", "", self._connection.host or "")
            yield "session", lambda: (password, host)
            return

        domain, instance = self._domain("domain") or "login", self._domain("instance_url")
        my_domain = instance if domain in ("login", "test") else domain
        login = partial(SalesforceLogin, session=self, domain=domain)
        if key and user and (pem := self._private_key()):
            signed = partial(login, username=user, consumer_key=key, privatekey=pem, instance_url=instance)
            yield "JWT", partial(self._with_valid_key, signed)
        if key and secret and my_domain:
            yield (
                "client credentials",
                partial(login, domain=my_domain, consumer_key=key, consumer_secret=secret),
            )
        if user and password:
            login = partial(login, username=user, password=password + setting("security_token", ""))
            # The official provider chooses in the same way.
            if key and secret and not (setting("security_token") or setting("organization_id")):
                yield "OAuth password", partial(login, consumer_key=key, consumer_secret=secret)
            else:
                soap = {"organizationId": setting("organization_id"), "client_id": setting("client_id")}
                yield "SOAP password", partial(login, sf_version=_SOAP_LOGIN_VERSION, **soap)

    def _with_valid_key(self, login: Any) -> tuple[str, str]:
        try:
            return login()
        except (jwt.PyJWTError, ValueError, TypeError):
            raise ConfigurationError(
                f"{self._origin}: the private key can't sign. It must be an RSA key without a passphrase."
            ) from None

    def _private_key(self) -> str | None:
        for name in ("private_key_file_path", "private_key"):
            if value := self._settings.get(name):
                origin = f"{self._origin}: {name}"
                return private_key_pem(
                    value if name == "private_key" else read_key_file(value, origin), origin
                )
        return None

    def _domain(self, name: str) -> str | None:
        """Return ``acme.my`` for itself and for ``https://acme.my.salesforce.com/``."""
        if name not in self._settings:
            return None
        pattern = r"(?:https?://)?([\w.-]+?)(?:\.salesforce\.com(?:/.*)?)?"
        found = re.fullmatch(pattern, str(self._settings[name]).strip())
        if not found or found[1].endswith(".com"):
            raise ConfigurationError(
                f"{self._origin}: {name} must look like acme.my or https://acme.my.salesforce.com"
            )
        return found[1]

    def _version(self) -> str:
        found = re.fullmatch(r"v?(\d+)(\.0)?", str(self._settings.get("version", DEFAULT_VERSION)).strip())
        if not found:
            raise ConfigurationError(f"{self._origin}: version must look like {DEFAULT_VERSION}")
        return f"{found[1]}.0"

    def _proxies(self) -> dict[str, str]:
        proxies = self._settings.get("proxies", {})
        try:
            return dict(json.loads(proxies) if isinstance(proxies, str) else proxies)
        except (ValueError, TypeError):
            raise ConfigurationError(f"{self._origin}: proxies must be a JSON object") from None

"""Talks to Google Sheets."""

from __future__ import annotations

import json
import re
from functools import cached_property
from typing import Any

import gspread
import requests
from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret
from google.auth.exceptions import RefreshError, TransportError
from google.auth.transport.requests import Request
from google.oauth2 import credentials, service_account

from airflow_provider_edu.exceptions import (
    AccessDeniedError,
    ConfigurationError,
    EduError,
    LoginError,
    NotFoundError,
    TransientError,
    listing,
)
from airflow_provider_edu.hooks.retrying import TIMEOUT_SECONDS, retry
from airflow_provider_edu.hooks.support.keys import private_key_pem, read_key_file
from airflow_provider_edu.hooks.support.sessions import check_reply, reaching

#: Google refills its quotas each minute, so a request must be able to wait out several refills.
MAX_BACKOFF_SECONDS = 300.0
_SCOPES = ["https://www.googleapis.com/auth/spreadsheets"]
_KEY_FIELDS = ("key_path", "keyfile_dict")
_WHAT = "Calling Google Sheets"


class UnsureWriteError(TransientError):
    """A write failed in a way that leaves open whether it happened."""


class WorksheetNotFoundError(NotFoundError, KeyError):
    """A spreadsheet has no such worksheet."""

    __str__ = Exception.__str__


class GSheetsHook(BaseHook):
    """
    Connects to Google Sheets as a service account or an authorised user.

    :param conn_id: A ``gsheets`` connection, or a Google Cloud one that holds a key.
    :param key_field: ``key_path`` or ``keyfile_dict``, for a connection that has both. The first by default.
    """

    conn_name_attr = "conn_id"
    default_conn_name = "gsheets_default"
    conn_type = "gsheets"
    hook_name = "Google Sheets"

    def __init__(self, conn_id: str = default_conn_name, key_field: str | None = None) -> None:
        super().__init__()
        self.conn_id = conn_id
        self.key_field = key_field

    @cached_property
    def conn(self) -> gspread.Client:
        """The gspread client."""
        return gspread.Client(self._credentials(), http_client=SheetsHttpClient)

    def get_conn(self) -> gspread.Client:
        """Return a gspread client that times out, backs off within bounds, and raises our errors."""
        return self.conn

    def test_connection(self) -> tuple[bool, str]:
        """Trade the key for a token."""
        try:
            http: Any = self.conn.http_client
            http.log_in()
        except EduError as error:
            return False, str(error)
        return True, f"Connected. Share spreadsheets with {http.account}."

    def open(self, spreadsheet: str) -> gspread.Spreadsheet:
        """Open a spreadsheet by its address or its id."""
        return self.conn.open_by_key(spreadsheet_id(spreadsheet))

    def _credentials(self) -> Any:
        origin, key = self._key()
        mask_secret([key.get(name) or "" for name in ("client_secret", "refresh_token", "token")])
        if "private_key" in key:
            key["private_key"] = private_key_pem(str(key["private_key"]), f"{origin}: private_key")
        try:
            if "private_key" in key:
                return service_account.Credentials.from_service_account_info(key, scopes=_SCOPES)
            return credentials.Credentials.from_authorized_user_info(key)
        except (ValueError, TypeError):
            raise ConfigurationError(
                f"{origin} is neither a service account's key (client_email, private_key, token_uri) nor an "
                "authorised user's (client_id, client_secret, refresh_token)"
            ) from None

    def _key(self) -> tuple[str, dict[str, Any]]:
        if self.key_field not in (None, *_KEY_FIELDS):
            raise ConfigurationError(f"key_field must be {' or '.join(_KEY_FIELDS)}, not {self.key_field!r}")
        extra = self.get_connection(self.conn_id).extra_dejson
        names = [self.key_field] if self.key_field else _KEY_FIELDS
        for name in names:
            if not (value := extra.get(name) or extra.get(f"extra__google_cloud_platform__{name}")):
                continue
            origin = f"Connection {self.conn_id!r}: {name}"
            text = read_key_file(value, origin) if name == "key_path" else value
            try:
                return origin, dict(json.loads(text, strict=False) if isinstance(text, str) else text)
            except (ValueError, TypeError):
                raise ConfigurationError(f"{origin} is not a JSON key. Give the whole key file.") from None
        raise ConfigurationError(f"Connection {self.conn_id!r} holds no key. Fill in {' or '.join(names)}.")


class SheetsHttpClient(gspread.HTTPClient):
    """gspread's transport, with a timeout, bounded backoff and our errors."""

    def __init__(self, auth: Any, session: requests.Session | None = None) -> None:
        super().__init__(auth, session)
        self.auth: Any = auth or getattr(session, "credentials", None)
        self.max_backoff_seconds = MAX_BACKOFF_SECONDS

    @property
    def account(self) -> str:
        """Whom to share a spreadsheet with."""
        named = getattr(self.auth, "service_account_email", None) or getattr(self.auth, "account", None)
        return named or "the user who authorised the connection's key"

    def log_in(self) -> None:
        """Fetch a token."""
        self._authorised(lambda: self.auth.refresh(Request()))

    def request(self, method: str, endpoint: str, *args: Any, **options: Any) -> requests.Response:
        """Send a request. A POST is repeated only when it is known to have done nothing."""

        def attempt() -> requests.Response | UnsureWriteError:
            reply = None
            try:
                reply = self._authorised(lambda: self._send(method, endpoint, *args, **options))
                self._check(reply, method)
            except TransientError as error:
                if method.upper() == "POST" and (reply is None or reply.status_code != 429):
                    return UnsureWriteError(str(error))
                raise
            return reply

        if isinstance(outcome := retry(attempt, max_seconds=self.max_backoff_seconds), UnsureWriteError):
            raise outcome
        return outcome

    def _send(self, *args: Any, **options: Any) -> requests.Response:
        self.timeout = self.timeout or (TIMEOUT_SECONDS, 200)  # Google gives a request three minutes
        try:
            return super().request(*args, **options)
        except gspread.exceptions.APIError as error:
            return error.response

    def _authorised(self, work: Any) -> Any:
        token = getattr(self.auth, "token", None)
        try:
            with reaching(_WHAT, TransportError):
                return work()
        except RefreshError as error:
            kind = TransientError if error.retryable else LoginError
            raise kind(f"Google refused the key of {self.account}: {str(error.args[0])[:200]}") from None
        finally:
            if getattr(self.auth, "token", None) != token:
                mask_secret(self.auth.token)

    def _check(self, reply: requests.Response, method: str) -> None:
        if reply.ok:
            return
        error = gspread.exceptions.APIError(reply).error
        # Google quotes the value that it objects to.
        detail = (
            re.sub(r'".*"', "...", error["message"], flags=re.S) if error["code"] == reply.status_code else ""
        )
        if reply.status_code == 403:
            role = "a viewer" if method.upper() == "GET" else "an editor"
            raise AccessDeniedError(
                f"Google Sheets denied access. Share the spreadsheet with {self.account}, as {role}. {detail}"
            )
        if reply.status_code == 404:
            raise NotFoundError("Google Sheets has no such spreadsheet. Check its address or id.")
        check_reply(reply, _WHAT, detail)


def find_worksheet(
    spreadsheet: gspread.Spreadsheet, wanted: str | int | None = None, address: str = ""
) -> gspread.Worksheet:
    """Return a worksheet by title or by position from 0; by default the one in ``address``, or the first."""
    worksheets = spreadsheet.worksheets()
    if isinstance(wanted, str):
        found = [each for each in worksheets if each.title == wanted]
    elif wanted is None and (gid := re.search(r"[#?&]gid=(\d+)", address)):
        wanted, found = f"gid={gid[1]}", [each for each in worksheets if each.id == int(gid[1])]
    else:
        found = worksheets[wanted or 0 :] if (wanted or 0) >= -len(worksheets) else []
    if not found:
        titles = listing([repr(each.title) for each in worksheets])
        raise WorksheetNotFoundError(f"{spreadsheet.title!r} has no worksheet {wanted!r}, only {titles}")
    return found[0]


def spreadsheet_id(spreadsheet: str) -> str:
    """Return the id in a spreadsheet's address, or the id itself."""
    found = re.search(
        r"^([\w-]+)$|/spreadsheets/(?:u/\d+/)?d/(?!e/)([\w-]+)|[?&]key=([\w-]+)", spreadsheet.strip(), re.A
    )
    if not found:
        raise ConfigurationError(
            "Give a spreadsheet's id, or its address as the browser shows it: "
            "https://docs.google.com/spreadsheets/d/<id>/edit"
        )
    return found[found.lastindex or 1]

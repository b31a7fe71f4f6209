"""One SSH connection that many threads share."""

import asyncio
import logging
import threading
import time
from collections.abc import Awaitable, Callable
from concurrent.futures import Future
from typing import Any, TypeVar

import asyncssh

from airflow_provider_edu.exceptions import ConfigurationError, LoginError, ServiceError, TransientError
from airflow_provider_edu.hooks import retrying
from airflow_provider_edu.hooks.sftp import SFTPHook

log = logging.getLogger(__name__)

T = TypeVar("T")

# The default of 2 MB would cap a connection at 50 MB/s with a round trip of 40 ms.
_WINDOW_BYTES = 64 << 20
_PACKET_BYTES = 256 << 10
# Paramiko's names for the kinds of algorithms, as in the extra "disabled_algorithms", and asyncssh's.
_ALGORITHMS = {
    "ciphers": "encryption_algs",
    "kex": "kex_algs",
    "keys": "server_host_key_algs",
    "macs": "mac_algs",
    "pubkeys": "signature_algs",
}


class SFTPSession:
    """
    Runs SFTP requests on an event loop of its own, and connects again after a drop.

    :param hook: The hook that has read the connection.
    """

    def __init__(self, hook: SFTPHook) -> None:
        self._server = f"{hook.remote_host}:{hook.port}"
        self._conn_id = hook.ssh_conn_id
        self._options = _connect_options(hook)
        self._connecting: asyncio.Task[asyncssh.SFTPClient] | None = None
        self._connection: asyncssh.SSHClientConnection | None = None
        self._heard = 0.0
        self._closing = threading.Lock()
        self._closed = False
        # It logs a line for each file, and file content when debugging.
        logging.getLogger("asyncssh").setLevel(logging.WARNING)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, daemon=True)
        self._thread.start()
        asyncio.run_coroutine_threadsafe(self._client(), self._loop)  # the handshake takes many round trips

    def start(self, request: Callable[[asyncssh.SFTPClient], Awaitable[T]]) -> Future[T]:
        """Start a request without waiting for its answer."""
        with self._closing:
            if self._closed:
                raise ServiceError(f"The connection to {self._server} is closed")
            return asyncio.run_coroutine_threadsafe(self._run(request), self._loop)

    def note_answer(self) -> None:
        """Note that the server is alive, in the middle of a long request."""
        self._heard = time.monotonic()

    def close(self) -> None:
        """Hang up, and fail the requests that are still waiting."""

        async def hang_up() -> None:
            if self._connection:
                self._connection.close()
                await asyncio.sleep(0)
                self._connection.abort()
            waiting = asyncio.all_tasks() - {asyncio.current_task()}
            for task in waiting:
                task.cancel()
            await asyncio.gather(*waiting, return_exceptions=True)

        with self._closing:
            self._closed = True
        asyncio.run_coroutine_threadsafe(hang_up(), self._loop).result()
        self._loop.call_soon_threadsafe(self._loop.stop)
        self._thread.join()
        self._loop.close()

    async def _run(self, request: Callable[[asyncssh.SFTPClient], Awaitable[T]]) -> T:
        sftp = await self._client()
        connection = self._connection
        assert connection
        answer, asked = asyncio.ensure_future(request(sftp)), time.monotonic()
        # A request may queue behind others for long. Only silence on the whole connection is a timeout.
        while not (await asyncio.wait([answer], timeout=retrying.TIMEOUT_SECONDS / 4))[0]:
            if time.monotonic() - max(asked, self._heard) > retrying.TIMEOUT_SECONDS:
                answer.cancel()
                connection.abort()
                raise TransientError(f"{self._server} was silent for {retrying.TIMEOUT_SECONDS:g} s")
        self.note_answer()
        try:
            return answer.result()
        except (asyncssh.SFTPConnectionLost, asyncssh.SFTPNoConnection, asyncssh.DisconnectError, OSError):
            connection.abort()
            raise TransientError(f"The connection to {self._server} was lost") from None

    async def _client(self) -> asyncssh.SFTPClient:
        task = self._connecting
        if task and task.done():
            dropped = not task.exception() and self._connection and self._connection.is_closed()
            if dropped or isinstance(task.exception(), TransientError):
                task = None
        # All threads share one attempt, and a refusal stands, since more logins would lock the account.
        self._connecting = task = task or asyncio.create_task(self._connect())
        if not task.done():
            await asyncio.wait([task])
        if error := task.exception():
            raise type(error)(*error.args)
        return task.result()

    async def _connect(self) -> asyncssh.SFTPClient:
        client = _Client()
        try:
            async with asyncio.timeout(retrying.TIMEOUT_SECONDS):
                self._connection = await asyncssh.connect(client_factory=lambda: client, **self._options)
                sftp = await self._connection.start_sftp_client(path_errors="surrogateescape")
        except asyncssh.HostKeyNotVerifiable:
            raise LoginError(self._distrust(client.host_key)) from None
        except asyncssh.KeyExchangeFailed:
            raise LoginError(
                f"{self._server} has no host key or cipher of a kind that connection {self._conn_id!r} "
                "allows. Check its host_key"
            ) from None
        except asyncssh.PermissionDenied:
            raise LoginError(f"{self._server} refused the login of connection {self._conn_id!r}") from None
        except (asyncssh.Error, OSError) as error:
            if self._connection:
                self._connection.abort()
            # Some servers answer a wrong password by hanging up.
            kind = LoginError if client.logging_in else TransientError
            stage = "log in" if client.logging_in else "connect"
            raise kind(f"Could not {stage} to {self._server}: {type(error).__name__}") from None
        return sftp

    def _distrust(self, key: asyncssh.SSHKey | None) -> str:
        message = f"The host key of {self._server} is not one that connection {self._conn_id!r} trusts."
        if not key:
            return message
        line = " ".join(key.export_public_key().decode().split()[:2])
        return (
            f"{message} Its fingerprint is {key.get_fingerprint()}. Once the server's owner confirms that, "
            f'put this in the connection\'s extra: "host_key": "{line}"'
        )


class _Client(asyncssh.SSHClient):
    """Notes how far a login got."""

    host_key: asyncssh.SSHKey | None = None
    logging_in = False

    def validate_host_public_key(self, host: str, addr: str, port: int, key: asyncssh.SSHKey) -> bool:
        self.host_key = key
        return False

    def begin_auth(self, username: str) -> None:
        self.logging_in = True

    def auth_completed(self) -> None:
        self.logging_in = False


def _connect_options(hook: SFTPHook) -> dict[str, Any]:
    """Say to asyncssh what the official hook would say to paramiko, which is several times slower."""
    extra = hook.get_connection(str(hook.ssh_conn_id)).extra_dejson
    options: dict[str, Any] = {
        "host": hook.remote_host,
        "port": hook.port,
        "username": hook.username,
        "password": hook.password.strip() if hook.password else None,
        "proxy_command": hook.host_proxy_cmd or (),
        "config": None,
        "gss_host": None,
        "window": _WINDOW_BYTES,
        "max_pktsize": _PACKET_BYTES,
        "encryption_algs": hook.ciphers or "^aes128-gcm@openssh.com,aes256-gcm@openssh.com",
        "compression_algs": ["none", "zlib@openssh.com", "zlib"],
    }
    if str(extra.get("compress")).lower() == "true":
        options["compression_algs"].reverse()
    for kind, names in (hook.disabled_algorithms or {}).items():
        if kind in _ALGORITHMS and names:
            options[_ALGORITHMS[kind]] = "-" + ",".join(names)

    if hook.host_key:
        trusted = asyncssh.import_public_key(f"{hook.host_key.get_name()} {hook.host_key.get_base64()}")
        options["known_hosts"] = ([trusted], [], [])
    elif hook.no_host_key_check or hook.allow_host_key_change:
        log.warning("Connection %r is set not to verify the server's host key", hook.ssh_conn_id)
        options["known_hosts"] = None

    passphrase = extra.get("private_key_passphrase") or hook.password or None
    try:
        if extra.get("private_key"):
            options["client_keys"] = [asyncssh.import_private_key(extra["private_key"], passphrase)]
        elif hook.key_file:
            options["client_keys"] = asyncssh.load_keypairs(hook.key_file, passphrase)
        elif hook.password or not hook.look_for_keys:
            options["client_keys"] = None
    except (ValueError, OSError) as error:
        raise ConfigurationError(
            f"The private key of connection {hook.ssh_conn_id!r} can't be read ({type(error).__name__})"
        ) from None
    if "client_keys" in options:
        options["agent_path"] = None  # each key that an agent offers counts as a failed login
    return options

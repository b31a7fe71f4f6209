"""A loopback TCP proxy that adds delay, and that can stall or cut a connection."""

import asyncio
import time
from contextlib import contextmanager, suppress

from tests.fakes.loop import background_loop


class Proxy:
    """
    ``port`` leads to the server. Set ``stall_after`` or ``cut_after`` to a number of bytes, counted over both
    directions of a connection, and ``faults`` to how many connections are to suffer that.
    """

    def __init__(self, target_port, round_trip):
        self.target_port, self.round_trip = target_port, round_trip
        self.port = None
        self.stall_after = self.cut_after = None
        self.faults = float("inf")
        self.connections = self.faulted = 0

    async def serve(self, client_reader, client_writer):
        self.connections += 1
        writers = [client_writer]
        passed = 0
        stalled = False

        async def pipe(reader, writer):
            nonlocal passed, stalled
            queue = asyncio.Queue(256)
            sending = asyncio.create_task(send(queue, writer))
            try:
                while data := await reader.read(1 << 20):
                    passed += len(data)
                    limit = self.stall_after if self.cut_after is None else self.cut_after
                    if not stalled and limit is not None and passed > limit and self.faulted < self.faults:
                        self.faulted += 1
                        if self.cut_after is not None:
                            raise ConnectionResetError
                        stalled = True
                    if not stalled:
                        await queue.put((time.monotonic() + self.round_trip / 2, data))
                await queue.put((0, b""))
                await sending
            finally:
                sending.cancel()

        async def send(queue, writer):
            with suppress(OSError):
                while (item := await queue.get())[1]:
                    if (wait := item[0] - time.monotonic()) > 0:
                        await asyncio.sleep(wait)
                    writer.write(item[1])
                    await writer.drain()
                writer.write_eof()

        try:
            reader, writer = await asyncio.open_connection("127.0.0.1", self.target_port, limit=1 << 20)
            writers.append(writer)
            await asyncio.sleep(self.round_trip)  # TCP's own handshake
            await asyncio.gather(pipe(client_reader, writer), pipe(reader, client_writer))
        except (OSError, asyncio.CancelledError):
            for each in writers:
                each.transport.abort()
        else:
            for each in writers:
                each.close()


@contextmanager
def tcp_proxy(target_port, round_trip=0.0):
    """Yield a ``Proxy`` to a port of 127.0.0.1. ``round_trip`` is in seconds."""
    proxy = Proxy(target_port, round_trip)
    with background_loop() as run:
        server = run(asyncio.start_server(proxy.serve, "127.0.0.1", 0, limit=1 << 20, backlog=512))
        proxy.port = server.sockets[0].getsockname()[1]

        async def close():
            server.close()

        try:
            yield proxy
        finally:
            run(close())

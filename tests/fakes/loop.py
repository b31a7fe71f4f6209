"""An event loop in a thread, for servers that run beside a test."""

import asyncio
import threading
from contextlib import contextmanager


@contextmanager
def background_loop():
    """Yield a function that runs a coroutine on the loop and returns its result."""
    loop = asyncio.new_event_loop()
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()

    def run(coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, loop).result()

    async def cancel_all():
        tasks = asyncio.all_tasks() - {asyncio.current_task()}
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    try:
        yield run
    finally:
        run(cancel_all())
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()

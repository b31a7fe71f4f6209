import asyncio
import threading

import pytest

from airflow_provider_edu.triggers._common import in_own_thread


def test_the_loop_ends_without_waiting_for_a_silent_server():
    asked, released, answered = (threading.Event() for _ in range(3))

    def look():
        asked.set()
        released.wait(10)
        answered.set()

    async def stop_while_looking():
        looking = asyncio.create_task(in_own_thread(look))
        await asyncio.to_thread(asked.wait)
        looking.cancel()

    asyncio.run(stop_while_looking())
    assert not answered.is_set()
    released.set()


def test_the_result_or_the_error_arrives():
    assert asyncio.run(in_own_thread(lambda: 7)) == 7
    with pytest.raises(KeyError):
        asyncio.run(in_own_thread({}.popitem))

"""
Runs a command, and ends it when standard input closes: ``_guard.py GRACE_SECONDS COMMAND...``.

It is a process of its own because the pipe also closes when a worker is killed outright and can't clean up.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress


def main(grace: float, command: list[str]) -> int:
    """Return the command's exit code, as a shell would."""
    # A command would inherit an ignored interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        child = subprocess.Popen(command, stdin=subprocess.DEVNULL, process_group=0)
    except OSError as error:
        print(f"Can't start {command[0]}: {error.strerror}. A script needs a valid #! line.")
        return 126

    def send(number: int) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(child.pid, number)

    def stop_on_request() -> None:
        os.read(sys.stdin.fileno(), 1)
        send(signal.SIGINT)
        time.sleep(grace)
        send(signal.SIGKILL)

    threading.Thread(target=stop_on_request, daemon=True).start()
    code = child.wait()
    send(signal.SIGKILL)  # whatever the command left running
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main(float(sys.argv[1]), sys.argv[2:]))

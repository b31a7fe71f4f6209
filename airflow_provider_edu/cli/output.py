"""What the commands print."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x1f\x7f-\x9f]")


def say(text: str, style: str = "") -> None:
    Console(soft_wrap=True).print(_plain(text), style=style)


def warn(text: str) -> None:
    """Print apart from the result, which may be JSON."""
    Console(soft_wrap=True, stderr=True).print(_plain(text), style="yellow")


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for header in headers:
        table.add_column(_plain(header), overflow="fold")
    for row in rows:
        table.add_row(*(_plain("" if cell is None else cell) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


def show_json(value: Any) -> None:
    print(json.dumps(value, indent=2, default=str, ensure_ascii=False))


def _plain(value: object) -> Text:
    """A vendor's text is neither markup nor a command to the terminal."""
    return Text(_CONTROL.sub(lambda found: repr(found[0])[1:-1], str(value)))


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Airflow's log, which goes to standard output, out of what a command prints."""
    logging.disable(logging.WARNING)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        logging.disable(logging.NOTSET)

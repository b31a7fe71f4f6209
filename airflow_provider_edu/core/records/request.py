"""What a format's reader is asked to do."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from airflow_provider_edu.core.records import lines
from airflow_provider_edu.core.records.chunk import Origin
from airflow_provider_edu.core.records.parts import Part
from airflow_provider_edu.model import File

_MAX_BLOCK_BYTES = 16 << 20
_BYTES_PER_COLUMN = 16 << 10


@dataclass
class Request:
    """
    How to read the files of one job.

    :param options: The user's options.
    :param layout: Each fixed-width field's name, start and end.
    :param normalize_sep: What joins the keys of nested JSON objects. Without it they stay JSON.
    :param whole_documents: Whether JSON records stay as they are written.
    :param count_bytes: Is told how many bytes were read.
    :param note: Is told what was worked out about a file.
    :param begin: Is told of each file or archive member, even one without rows.
    :param width: How many columns the rows have, once that is known.
    """

    options: File
    layout: Sequence[tuple[str, int, int]] = ()
    normalize_sep: str | None = "_"
    whole_documents: bool = False
    count_bytes: Callable[[int], None] = lambda count: None
    note: Callable[..., None] = lambda **facts: None
    begin: Callable[[Origin], object] = lambda origin: None
    width: int = 0

    def text(self, part: Part) -> Iterator[bytes]:
        return lines.utf8(part, self.options.encoding, self._block_bytes, self.count_bytes)

    def blocks(self, part: Part) -> Iterator[lines.Block]:
        return lines.blocks(part, self.text(part))

    def _block_bytes(self) -> int:
        # Each column of a block has a fixed cost, so wide files need larger blocks.
        return min(
            max(lines.BLOCK_BYTES, (self.width > 128) * self.width * _BYTES_PER_COLUMN), _MAX_BLOCK_BYTES
        )

"""Sizes past which input is refused. Each is well above what vendors send."""

MAX_LINE_BYTES = 32 << 20
MAX_COLUMNS = 20_000
MAX_JSON_DEPTH = 100
MAX_SHEET_CELLS = 50_000_000
MAX_WORKBOOK_BYTES = 4 << 30
MAX_REPEATED_TEXT_BYTES = 1 << 30
MAX_UNPACKED_BYTES = 200 << 30
MAX_ARCHIVE_MEMBERS = 100_000

#: Past the first UNPACKED_FREELY bytes, packed data may grow at most this many times.
MAX_UNPACKED_RATIO = 400
UNPACKED_FREELY = 128 << 20

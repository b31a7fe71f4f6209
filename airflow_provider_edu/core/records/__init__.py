"""Rows: every file format, read and written as Arrow record batches."""

"""Google Sheets as a source and a target of rows."""

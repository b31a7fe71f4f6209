"""What ``airflow edu`` offers. Airflow imports this for every command, so the commands load late."""

import os
import re
from argparse import BooleanOptionalAction, Namespace
from pkgutil import resolve_name
from typing import Any

from airflow.cli.cli_config import ActionCommand, Arg, GroupCommand

from airflow_provider_edu.exceptions import EduError


def _pairs(text: str) -> str | dict[str, str]:
    """Read ``text`` or ``a=integer,b=decimal(5,2)``."""
    return dict(re.findall(r"\s*([^=,]+)=((?:[^,(]|\([^)]*\))+),?", text)) if "=" in text else text


def _footer(text: str) -> int | None:
    return None if text.lower() == "none" else int(text)


FILE_OPTIONS = (
    Arg(("--filetype",), help="csv, json, ndjson, parquet, xls or xlsx, if the extension doesn't tell"),
    Arg(("--encoding",), help="The text's encoding", default="utf-8"),
    Arg(("--delimiter",), help="The field separator"),
    Arg(("--header-row",), help="The line of the column names, from 1, or 0 if there is none", type=int),
    Arg(("--skip-rows",), help="Rows to leave out below the header", type=int, default=0),
    Arg(
        ("--skip-footer",),
        help="Rows to leave out at the end, or none to keep totals",
        type=_footer,
        default=0,
    ),
    Arg(("--sheet",), help="The workbook's sheet"),
    Arg(("--member",), help="A glob that picks members of a zip archive"),
    Arg(("--record-key",), help="The key whose array holds the records of a JSON object"),
    Arg(("--password-conn-id",), help="The connection that holds the zip archive's password"),
    Arg(("--layout",), help="The layout CSV of a fixed-width file"),
    Arg(("--types",), help="text, or a list such as id=text,score=decimal(5,2)", type=_pairs),
    Arg(
        ("--date-format",),
        help="How dates are spelled, such as %%m/%%d/%%Y, or a list by column",
        type=_pairs,
    ),
    Arg(("--decimal",), help="The decimal separator", choices=(".", ",")),
    Arg(("--trim",), help="Trim cells and drop empty rows", action=BooleanOptionalAction, default=True),
    Arg(("--pad-short-rows",), help="Fill rows that have too few fields with nulls", action="store_true"),
)
_SOURCE = (
    Arg(("path",), metavar="FILE", help="A file, a folder or a glob, in any store"),
    Arg(("--file-conn-id",), help="The connection to the file's store"),
    *FILE_OPTIONS,
)
_JSON = Arg(("--json",), help="Print JSON", action="store_true")


def _command(name: str, function: str, help: str, *args: Arg) -> ActionCommand:
    def run(arguments: Namespace) -> Any:
        from airflow.sdk.exceptions import AirflowNotFoundException

        # As in Airflow's own commands, this lets connections be read from its database.
        os.environ.setdefault("_AIRFLOW_PROCESS_CONTEXT", "server")
        try:
            return resolve_name(f"{__package__}.{function}")(arguments)
        except (EduError, AirflowNotFoundException) as error:
            raise SystemExit(f"Error: {error}") from None

    return ActionCommand(name=name, help=help, func=run, args=args)


def get_cli_commands() -> list[GroupCommand]:
    """Return the ``edu`` group."""
    commands = [
        _command("demo", "demo:demo", "Run example DAGs in a throwaway Airflow, with no account or server"),
        _command(
            "peek",
            "files:peek",
            "Show what the reader sees in a file",
            *_SOURCE,
            Arg(("--rows",), help="How many rows to show", type=int, default=3),
            _JSON,
        ),
        _command(
            "load",
            "files:load_file",
            "Load a file into a table, as a task would",
            *_SOURCE,
            Arg(("--conn-id",), help="The warehouse's connection", required=True),
            Arg(("--table",), help="The table, as [[database.]schema.]name", required=True),
            Arg(
                ("--if-exists",),
                choices=("replace", "truncate", "append"),
                default="replace",
                help="How to publish",
            ),
            Arg(("--add-columns",), help="Add new columns and leave missing ones null", action="store_true"),
            Arg(("--allow-empty",), help="Let a file without rows empty the table", action="store_true"),
            Arg(("--max-rejected",), help="How many bad rows may go to --reject-file", type=int, default=0),
            Arg(("--reject-file",), help="A local file for bad rows"),
        ),
        _command(
            "check",
            "feeds:check",
            "Validate a YAML file of feeds",
            Arg(("path",), metavar="FILE", help="The file"),
        ),
        _command(
            "status",
            "feeds:status",
            "Show each feed's last file, rows and age",
            Arg(
                ("path",),
                metavar="FILE",
                nargs="?",
                help="A YAML or DAG file, or a folder; by default the DAGs folder",
            ),
            _JSON,
        ),
    ]
    return [
        GroupCommand(
            name="edu", help="Look into vendors' files, and load and check feeds", subcommands=commands
        )
    ]

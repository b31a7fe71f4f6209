"""What ``airflow edu`` offers. Airflow imports this for every command, so the commands load late."""

from airflow.cli.cli_config import GroupCommand


def get_cli_commands() -> list[GroupCommand]:
    """Return the ``edu`` group."""
    return [
        GroupCommand(
            name="edu", help="Look into vendor files, rehearse loads and check feeds", subcommands=[]
        )
    ]

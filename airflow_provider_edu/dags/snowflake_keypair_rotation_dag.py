"""A DAG that rotates the key pairs of Snowflake users."""

import re
from collections.abc import Sequence
from typing import Any

from airflow.sdk import Context, Param

from airflow_provider_edu.callables.airflow import skip_if_not_in_params_list
from airflow_provider_edu.callables.snowflake_keypair import rotate_keypair
from airflow_provider_edu.dags.ea_custom_dag import EACustomDAG
from airflow_provider_edu.exceptions import ConfigurationError
from airflow_provider_edu.operators.text import TextOperator


class SnowflakeKeypairRotationDag:
    """
    Holds in ``.dag`` one task per user. The run param ``snowflake_users`` picks among them.

    :param key_rotator_conn_id: A Snowflake connection whose role may alter the users. (templated)
    :param snowflake_users: The users' names.
    :param key_dir: The folder that holds their key files, on a disk that all workers share. (templated)
    :param kwargs: As for ``EACustomDAG``.
    """

    def __init__(
        self, key_rotator_conn_id: str, snowflake_users: Sequence[str], key_dir: str, **kwargs: Any
    ) -> None:
        if isinstance(snowflake_users, str) or not snowflake_users:
            raise ConfigurationError("snowflake_users must be a list of one or more names.")
        users = list(snowflake_users)
        self.dag = EACustomDAG(**kwargs)
        self.dag.params["snowflake_users"] = Param(
            users,
            type="array",
            items={"type": "string", "enum": users},
            examples=users,
            description="The users whose keys this run rotates.",
        )
        for user in users:
            _RotateOperator(
                task_id="rotate_keypair_" + re.sub(r"[^\w.-]", "_", user),
                key_rotator_conn_id=key_rotator_conn_id,
                snowflake_user=user,
                key_dir=key_dir,
                dag=self.dag,
            )


class _RotateOperator(TextOperator):
    template_fields: Sequence[str] = ("key_rotator_conn_id", "key_dir")
    custom_operator_name = "RotateKeypair"

    def __init__(self, *, key_rotator_conn_id: str, snowflake_user: str, key_dir: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.key_rotator_conn_id, self.snowflake_user, self.key_dir = (
            key_rotator_conn_id,
            snowflake_user,
            key_dir,
        )

    def execute(self, context: Context) -> dict[str, str]:
        skip_if_not_in_params_list("snowflake_users", self.snowflake_user, params=context["params"])
        return rotate_keypair(self.key_rotator_conn_id, self.snowflake_user, self.key_dir)

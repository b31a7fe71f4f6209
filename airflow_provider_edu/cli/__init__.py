"""The ``airflow edu`` commands."""

"""Plain functions for ``PythonOperator``."""

"""Have Snowflake copy a night's JSON lines from the lake into a raw table."""

from airflow.sdk import DAG

from airflow_provider_edu.transfers.s3_to_snowflake import S3ToSnowflakeOperator

with DAG(
    "example_s3_to_snowflake",
    schedule=None,
    params={"tenant": "255901", "pull": "20270102/20270102T060000"},
    render_template_as_native_obj=True,
):
    # [START copy]
    S3ToSnowflakeOperator(
        task_id="copy",
        snowflake_conn_id="snowflake",
        database="raw",
        schema="external",
        table_name="nwea__map_growth",
        s3_destination_key="{{ params.tenant }}/2027/{{ params.pull }}/map_growth/",
        custom_metadata_columns={"tenant_code": "'{{ params.tenant }}'", "api_year": "2027"},
        full_refresh=True,
    )
    # [END copy]

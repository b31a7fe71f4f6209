"""The DAGs that ``airflow edu demo`` runs: a plain load, and a feed."""

# [START load]
from airflow.sdk import DAG

from airflow_provider_edu import File, Table
from airflow_provider_edu import sql as aql
from airflow_provider_edu.dags import Feed, FeedDag

with DAG("example_load"):
    aql.load_file(File("{{ var.value.vendor_folder }}/benchmark.csv"), Table("scores", conn_id="warehouse"))
# [END load]

# [START feed]
benchmark = Feed(
    "benchmark",
    source=File("{{ var.value.vendor_folder }}/*.csv"),
    target=Table("benchmark", conn_id="warehouse"),
    scope={"tenant_code": "0123", "api_year": 2027},
    mode="replace",
)
dag = FeedDag(dag_id="example_feed", feeds=[benchmark], schedule="@daily").dag
# [END feed]

"""What is timed. Each job gives its contenders, ours first, and a way to take their output for comparison."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from tests.benchmarks import data

MILLION = 1_000_000


@dataclass
class Contender:
    label: str
    function: str
    arguments: dict = field(default_factory=dict)
    has_airflow: bool = True


@dataclass
class Job:
    contenders: list[Contender]
    take: Callable[[], object] = lambda: None
    prepare: Callable[[], object] = lambda: None


def ours(function, label="this provider", **arguments):
    return Contender(label, f"tests.benchmarks.ours:{function}", arguments)


def peer(label, function, has_airflow=False, **arguments):
    return Contender(label, f"tests.benchmarks.peers:{function}", arguments, has_airflow)


def csv_to_postgres(world, scale, count=MILLION):
    path = world.postgres and world.csv(count * scale)
    contenders = [
        ours("load", path=path, conn_id="postgres"),
        peer("dlt", "dlt", path=path),
        peer("psql \\copy", "psql_copy", path=path),
    ]
    return Job(contenders, world.take_postgres)


def csv_to_json_lines(world, scale):
    files = {"path": world.csv(MILLION * scale), "output": str(world.folder / "out.jsonl")}
    contenders = [
        ours("to_json_lines", **files),
        peer("csv + json loop", "row_loop", **files),
        ours(
            "to_json_lines",
            "this provider, snake-casing",
            **files | {"path": world.csv(MILLION * scale, data.HEADERS), "snake_case": True},
        ),
    ]
    return Job(contenders, lambda: world.take_file(files["output"]))


def postgres_to_s3(extension, world, scale):
    arguments = {"table": world.s3 and world.table(MILLION * scale), "key": f"out/scores.{extension}"}
    contenders = [ours("export", **arguments), peer("SqlToS3Operator", "sql_to_s3", True, **arguments)]
    return Job(contenders, lambda: world.take_object(arguments["key"]))


def files_to_s3(count, size, over_sftp, world, scale):
    folder = world.s3 and (world.files(count * scale, size) if count > 1 else world.files(1, size * scale))
    contenders = [
        ours("transfer", folder=folder, over_sftp=over_sftp),
        peer("rclone, 32 transfers", "rclone", folder=folder, over_sftp=over_sftp),
        *[peer("SFTPToS3Operator", "sftp_to_s3", True, folder=folder)] * (count == 1),
    ]
    return Job(contenders, world.take_objects)


def into_duckdb(world, path, rival, rows="result", **options):
    return Job(
        [ours("load", path=path, conn_id="duckdb", **options), rival], partial(world.take_duckdb, rows)
    )


def csv_to_duckdb(world, scale):
    path = world.csv(MILLION * scale)
    return into_duckdb(world, path, peer("DuckDB read_csv", "duckdb_csv", path=path))


def wide(world, scale):
    headers = [f"{name}{copy or ''}" for copy in range(143) for name in data.COLUMNS]
    rows = (row * 143 for row in data.rows(4000 * scale))
    path = world.made(f"wide{scale}.csv", lambda path: data.write_csv(path, rows, headers))
    return into_duckdb(world, path, peer("DuckDB read_csv", "duckdb_csv", path=path))


def tiny_folder(world, count):
    rows = data.rows(count * 10)
    return world.made(
        f"tiny{count}", lambda to: [data.write_csv(to / f"{n}.csv", islice(rows, 10)) for n in range(count)]
    )


def tiny_files(world, scale):
    path = f"{tiny_folder(world, 5000 * scale)}/*.csv"
    return into_duckdb(world, path, peer("DuckDB read_csv", "duckdb_csv", path=path))


def late_type(world, scale):
    def make(path):
        with open(world.csv(MILLION * scale)) as source, path.open("w") as target:
            target.writelines(source)
            target.write(",".join([*next(data.rows(1))[:2], *"abcde", "", "", "1", "n/a", "", "", ""]) + "\n")

    path = world.postgres and world.made(f"late{scale}.csv", make)
    return Job([ours("load", path=path, conn_id="postgres")], world.take_postgres)


def fixed_width(world, scale):
    layout = [(name, 24 * index, 24 * index + 24) for index, name in enumerate(data.COLUMNS)]
    lines = ("".join(cell.ljust(24) for cell in row) + "\n" for row in data.rows(200_000 * scale))
    path = world.made(f"fixed{scale}.txt", lambda path: path.write_text("".join(lines)))
    return into_duckdb(
        world, path, peer("pandas read_fwf", "pandas_fixed_width", path=path, layout=layout), layout=layout
    )


def workbook(world, scale):
    from airflow_provider_edu import File
    from airflow_provider_edu.core import export

    path = world.made(f"sheet{scale}.xlsx", lambda path: export(File(world.csv(50_000 * scale)), File(path)))
    return into_duckdb(world, path, peer("pandas read_excel, calamine", "pandas_workbook", path=path))


def nested_json(world, scale):
    path = world.made(
        f"nested{scale}.jsonl", lambda path: data.write_nested_json(path, data.rows(300_000 * scale))
    )
    rows = "(SELECT student_id, score AS scale_score FROM result)"
    return into_duckdb(world, path, peer("DuckDB read_json", "duckdb_json", path=path), rows)


def raw_feed(world, scale):
    path = world.postgres and world.csv(MILLION * scale)
    rows = "(SELECT v->>'student_id' AS student_id, v->>'scale_score' AS scale_score FROM result) AS fields"
    return Job([ours("feed", path=path, conn_id="postgres", shape="raw")], partial(world.take_postgres, rows))


def merge(world, scale):
    table = world.table(MILLION * scale)

    def prepare():
        world.postgres.execute(f"DROP TABLE IF EXISTS changes; CREATE TABLE result AS TABLE {table}")
        shifted = ", ".join(
            name if name != "attempt_id" else f"{name} + 500000 AS {name}" for name in data.COLUMNS
        )
        world.postgres.execute(f"CREATE TABLE changes AS SELECT {shifted} FROM {table}")
        world.postgres.execute("VACUUM ANALYZE result, changes")

    return Job([ours("merge"), peer("a bare MERGE in psql", "psql_merge")], world.take_postgres, prepare)


def dataframe(world, scale):
    table = world.table(MILLION * scale)
    return Job(
        [ours("dataframe", table=table), peer("pandas on ADBC", "pandas_round_trip", table=table)],
        world.take_postgres,
    )


def snowflake(world, scale):
    path = world.snowflake and world.csv(MILLION * scale)
    contenders = [
        ours("load", path=path, conn_id="snowflake"),
        peer("write_pandas", "write_pandas", True, path=path),
    ]
    return Job(contenders, world.take_snowflake)


def nothing_new(world, scale):
    path = world.postgres and f"{tiny_folder(world, 500 * scale)}/"
    return Job([ours("feed", path=path, conn_id="postgres", again=True)], world.take_postgres)


def many_feeds(world, scale):
    return Job(
        [ours("feed_dag", count=500 * scale), peer("PythonOperators", "plain_dag", True, count=500 * scale)]
    )


#: The jobs that also run at ten times the size, to show their memory.
MAIN = {
    "CSV to PostgreSQL, 1M rows": csv_to_postgres,
    "CSV to JSON lines, 1M rows": csv_to_json_lines,
    "PostgreSQL to S3 as CSV": partial(postgres_to_s3, "csv"),
    "PostgreSQL to S3 as JSON lines": partial(postgres_to_s3, "jsonl"),
    "PostgreSQL to S3 as Parquet": partial(postgres_to_s3, "parquet"),
    "SFTP to S3, 200 x 100 KB": partial(files_to_s3, 200, 100_000, True),
    "SFTP to S3, 200 MB": partial(files_to_s3, 1, 200 * MILLION, True),
    "Disk to S3, 500 x 20 KB": partial(files_to_s3, 500, 20_000, False),
}
OTHERS = {
    "Import": lambda world, scale: Job([ours("imports")]),
    "10 rows to PostgreSQL": partial(csv_to_postgres, count=10),
    "A type that changes on the last of 1M rows": late_type,
    "Raw feed to PostgreSQL, 1M rows": raw_feed,
    "Merge of 1M rows into 1M": merge,
    "Table to dataframe to table, 1M rows": dataframe,
    "CSV to DuckDB, 1M rows": csv_to_duckdb,
    "2,000 columns to DuckDB, 4,000 rows": wide,
    "5,000 tiny files to DuckDB": tiny_files,
    "Fixed-width to DuckDB, 200,000 rows": fixed_width,
    "Workbook to DuckDB, 50,000 rows": workbook,
    "Nested JSON to DuckDB, 300,000 rows": nested_json,
    "CSV to fakesnow, 1M rows": snowflake,
    "A feed of 500 files with nothing new": nothing_new,
    "Building a DAG of 500 feeds": many_feeds,
}

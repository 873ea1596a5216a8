"""relake beside the jobs that a user would otherwise run, on a throwaway broker.

    python tests/benchmarks/run.py [--events N] [--repeats N] [--workloads ...] [--contenders ...]

Each figure is a whole process. After each workload, every contender's tables must be the same.
Set SHAPE to one of those in shapes.py to vary the records and the tables, and MEMORY to
limit relake.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from datetime import timedelta
from pathlib import Path

import polars as pl
import psutil
import yaml
from confluent_kafka.admin import AdminClient
from shapes import chosen

import relake
from relake.report.plain import table
from relake.systems.broker import Broker
from relake.systems.kafka import Cluster

HERE = Path(__file__).parent
SHAPE = chosen()
TOPIC = os.environ.get("TOPIC") or os.environ.get("SHAPE", "orders")
KEYS = {"order_events": "event_id", "orders": "order_id"}
SCHEMA = dict.fromkeys(("event_id", "order_id", "account_id"), "string") | {"version": "long"}
SCHEMA |= {"status": "string", "amount": "decimal(18,2)"}
SCHEMA |= dict.fromkeys(("currency", "channel", "note"), "string") | {"occurred_at": "timestamp"}
WORKLOADS = ("first-load", "repair", "rerun", "tiny", "old-range")
CONTENDERS = ("spark-job", "relake", "polars-script", "relake-no-suites", "relake-on-spark")
RIVALS = {
    "relake": "spark-job",
    "relake-no-suites": "polars-script",
    "relake-on-spark": "spark-job",
}


def offsets_of(workload, ends, events):
    """The last third of the topic, its middle third, or its last 10,000 events."""
    start, end = {"tiny": (1 - 10_000 / events, 1), "old-range": (1 / 3, 2 / 3)}.get(
        workload, (2 / 3, 1)
    )
    return [
        json.dumps({TOPIC: {n: int(size * at) for n, size in ends.items()}}) for at in (start, end)
    ]


def write_job(folder, bootstrap, with_suites):
    for key in KEYS.values():
        expectations = [
            {"type": "expect_table_row_count_to_be_between", "kwargs": {"min_value": 1}},
            {"type": "expect_column_values_to_not_be_null", "kwargs": {"column": key}},
        ]
        (folder / f"{key}.json").write_text(json.dumps({"expectations": expectations}))
    source = {"topics": TOPIC, "kafka": {"bootstrap.servers": bootstrap}}
    source |= {"schema": SCHEMA | SHAPE.fields, "max_quarantined": f"{SHAPE.broken_of_ten + 1}0%"}
    sinks = {
        "order_events": {"kind": "events", "table": "order_events"},
        "orders": {"kind": "state", "table": "orders", "key": "order_id", "watermark": "version"},
    }
    if with_suites:
        source["expectations"] = "event_id.json"
        for name, key in KEYS.items():
            sinks[name]["expectations"] = {"after": f"{key}.json"}
    job = {"name": "benchmark", "workspace": "workspace", "source": source, "sinks": sinks}
    job["memory"] = os.environ.get("MEMORY")
    (folder / "job.yaml").write_text(yaml.safe_dump(job, sort_keys=False))
    return folder / "job.yaml"


def command_of(contender, folder, bootstrap, start, end):
    if not contender.startswith("relake"):
        script = {"spark-job": "spark_job.py", "polars-script": "polars_job.py"}[contender]
        return [sys.executable, HERE / script, bootstrap, TOPIC, folder, start, end]
    job = write_job(folder, bootstrap, with_suites=contender != "relake-no-suites")
    engine = ["--engine", "spark"] if contender == "relake-on-spark" else []
    return [sys.executable, "-m", "relake", "run", job, "--from", start, "--to", end, *engine]


def measure(command, log):
    """Seconds, and the peak memory in MB of the process and all of its children."""
    environment = {**os.environ, "SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": sys.executable}
    began, peak = time.perf_counter(), 0
    with log.open("w") as output:
        process = psutil.Popen(
            command, stdout=output, stderr=output, env=environment, cwd=log.parent
        )
        while True:
            with suppress(psutil.TimeoutExpired):
                code = process.wait(0.2)
                break
            with suppress(psutil.Error):
                peak = max(
                    peak, sum(p.memory_info().rss for p in [process, *process.children(True)])
                )
    if code:
        raise SystemExit(f"{command} exited with {code}:\n{log.read_text()[-3000:]}")
    return time.perf_counter() - began, peak >> 20


def fingerprint(folder, workload):
    columns = [pl.col(name).cast(pl.String) for name in SCHEMA if name != "occurred_at"]
    row = pl.struct(*columns, pl.col("occurred_at").dt.epoch("us")).hash() % 2**32
    # Of a broken record, the Spark job makes a row of nulls.
    tables = (pl.scan_delta(str(folder / name)).drop_nulls(key) for name, key in KEYS.items())
    if workload == "old-range":
        # The peers fill a missing order from an outdated event, and relake leaves it missing.
        events, orders = tables
        tables = events, orders.filter(pl.col("version") == pl.col("version").max())
    return tuple(each.select(pl.len(), row.sum()).collect().row(0) for each in tables)


def add_earlier_runs(folder, bootstrap):
    """One real run over an empty range, whose receipts are then copied under other names."""
    job = relake.load(write_job(folder, bootstrap, with_suites=False))
    run, receipts = job.run("latest").run, folder / "workspace/receipts"
    for file in list(receipts.iterdir()):
        for number in range(2, SHAPE.earlier_runs + 1):
            other = f"{run[:-4]}{number:05x}"
            text = (
                file.read_text()
                .replace(run, other)
                .replace('"sequence":1,', f'"sequence":{number},')
            )
            (receipts / file.name.replace(run, other).replace(".1.", f".{number}.")).write_text(
                text
            )


def run_once(workload, contender, offsets, bootstrap, work):
    folder = work / contender
    command = lambda: command_of(contender, folder, bootstrap, *offsets)  # noqa: E731
    shutil.rmtree(folder, ignore_errors=True)
    if workload == "first-load":
        folder.mkdir()
    else:
        shutil.copytree(
            work / ("repaired-" + contender if workload == "rerun" else "damaged"),
            folder,
            copy_function=os.link,
        )
        for name in ("job.yaml", "event_id.json", "order_id.json"):
            (folder / name).unlink(missing_ok=True)
    if SHAPE.earlier_runs and contender.startswith("relake") and workload != "rerun":
        add_earlier_runs(folder, bootstrap)
    figures = measure(command(), work / "output.log")
    if workload == "repair" and not (work / f"repaired-{contender}").exists():
        shutil.copytree(folder, work / f"repaired-{contender}", copy_function=os.link)
    return figures


def benchmark(options, bootstrap, work):
    retained = Cluster({"bootstrap.servers": bootstrap}, timedelta(minutes=1)).retained([TOPIC])
    ends = {partition.number: kept.end for partition, kept in retained.items()}
    rows = []
    for workload in options.workloads:
        offsets = offsets_of(workload, ends, options.events)
        if options.whole:
            offsets = [json.dumps({TOPIC: at}) for at in (dict.fromkeys(ends, 0), ends)]
        runs = {contender: [] for contender in options.contenders}
        for _ in range(options.repeats):
            for contender, figures in runs.items():
                figures.append(run_once(workload, contender, offsets, bootstrap, work))
                print(workload, contender, "{:.1f} s, {} MB".format(*figures[-1]), file=sys.stderr)
        if len(found := {fingerprint(work / contender, workload) for contender in runs}) != 1:
            raise SystemExit(f"After {workload}, the contenders' tables differ: {found}")
        seconds = {name: statistics.median(s for s, _ in figures) for name, figures in runs.items()}
        for name, figures in runs.items():
            rival = RIVALS.get(name)
            ratio = f"{seconds[rival] / seconds[name]:.2f}x {rival}" if rival in seconds else ""
            rows.append(
                [workload, name, f"{seconds[name]:6.1f}", max(mb for _, mb in figures), ratio]
            )
    print(table(["workload", "contender", "seconds", "peak MB", "speed"], rows))
    print("\nAfter each workload, every contender's tables were the same.")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--events", type=int, default=SHAPE.events)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=WORKLOADS)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS)
    parser.add_argument("--bootstrap", help="a broker to use, which may have TOPIC already")
    parser.add_argument("--whole", action="store_true", help="replay the whole topic, not a third")
    parser.add_argument("--damage", default="0.01", help="the share of rows missing or wrong")
    options = parser.parse_args()
    if (
        "rerun" in options.workloads
        and "repair" not in options.workloads[: options.workloads.index("rerun")]
    ):
        parser.error("rerun follows repair")
    with ExitStack() as stack:
        work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="relake-benchmark-")))
        workload, events = [sys.executable, HERE / "workload.py"], str(options.events)
        bootstrap = options.bootstrap or stack.enter_context(Broker(work / "kafka")).bootstrap
        if TOPIC not in AdminClient({"bootstrap.servers": bootstrap}).list_topics().topics:
            subprocess.run([*workload, "produce", bootstrap, TOPIC, events], check=True)
        subprocess.run(
            [*workload, "tables", work / "damaged", events, "--damage", options.damage], check=True
        )
        if "spark-job" in options.contenders and not options.bootstrap:
            warm_up = offsets_of("tiny", dict.fromkeys(range(SHAPE.partitions), 100), 20_000)
            run_once("first-load", "spark-job", warm_up, bootstrap, work)  # fetches its jars
        benchmark(options, bootstrap, work)


if __name__ == "__main__":
    main()

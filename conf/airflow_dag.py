"""Replays each hour once it has passed, and catches up on the hours that it missed.

Copy it to Airflow 3's DAG folder, and put `relake` on the workers' PATH, from a virtual
environment of its own. The tests run it under real Airflow.
"""

import os
from datetime import UTC, datetime, timedelta

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG
from airflow.timetables.interval import CronDataIntervalTimetable

with DAG(
    "relake_orders",
    # A bare cron string gives windows of zero width in Airflow 3.
    schedule=CronDataIntervalTimetable("0 * * * *", timezone="UTC"),
    start_date=datetime(2026, 3, 2, 11, tzinfo=UTC),  # keep it within the topic's retention
    catchup=True,
    max_active_runs=1,
):
    BashOperator(
        task_id="replay",
        # Values go through the environment, so that the shell never reads them as commands.
        bash_command='relake run "$JOB" --from "$FROM" --to "$TO" --run-id "$ID" --log-format json',
        env={
            "JOB": os.environ.get("RELAKE_JOB", "s3://lake/jobs/orders.yaml"),
            "FROM": "{{ data_interval_start.isoformat() }}",
            "TO": "{{ data_interval_end.isoformat() }}",
            "ID": "{{ run_id }}",
        },
        append_env=True,
        retries=5,
        retry_delay=timedelta(minutes=2),
    )

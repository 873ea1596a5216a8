"""Starting Sail in this process, with no port left open."""

import os
import re
import signal
import socket
import threading
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any, cast

import psutil
import pyarrow as pa
from pyspark.sql import DataFrame, SparkSession

from relake.model.errors import Refused, StaleEngine
from relake.model.values import is_uri
from relake.systems import files, frames
from relake.systems.engines.environment import environment, starting

LOOPBACK = "127.0.0.1"
NEVER = 2**31 - 1
SETTINGS = {
    # With statistics, Sail takes a column whose minimum equals its maximum for a constant,
    # and so reads [1.0, NaN] as [1.0, 1.0].
    "SAIL_EXECUTION__COLLECT_STATISTICS": "false",
    "SAIL_PARQUET__STATISTICS_ENABLED": "none",
    "SAIL_PARQUET__DICTIONARY_ENABLED": "false",
    "SAIL_PARQUET__FILE_METADATA_CACHE__TYPE": "none",
    "SAIL_RUNTIME__STACK_SIZE": str(64 << 20),
    "SAIL_SPARK__SESSION_TIMEOUT_SECS": str(NEVER),
    "SAIL_MODE": "local",
    "RUST_LOG": "off",
    # Or its allocator hands memory back after each query, and has huge pages zeroed for the next.
    "MIMALLOC_PURGE_DELAY": "2000",
    "MIMALLOC_ALLOW_THP": "0",
    # Or gRPC revives its threads in each child, and can crash the one that is to become Spark.
    "GRPC_ENABLE_FORK_SUPPORT": "0",
}


def session(pool: int, zone: str = "UTC") -> SparkSession:
    """It never becomes the active session, so it disturbs no other. Past `pool` bytes it spills.

    Jobs in other threads share it, so it keeps one time zone for life.
    """
    with starting(is_connect=True):
        return _started(pool, zone)


@cache
def _started(pool: int, zone: str) -> SparkSession:
    limit = {
        "SAIL_RUNTIME__MEMORY_POOL__TYPE": "fair",
        "SAIL_RUNTIME__MEMORY_POOL__FAIR__MAX_SIZE": str(pool),
        "SAIL_RUNTIME__TEMPORARY_FILES__MAX_SIZE": str(1 << 50),
    }
    with environment(SETTINGS | limit):
        from pysail.spark import SparkConnectServer
        from pyspark.sql.connect.client import DefaultChannelBuilder
        from pyspark.sql.connect.session import SparkSession as ConnectSession

        server = SparkConnectServer(LOOPBACK)
        server.start()
        _, port = cast(tuple[str, int], server.listening_address)
        # With the listener gone there is no reconnecting, so the channel must never idle out.
        options = [("grpc.client_idle_timeout_ms", NEVER), ("grpc.enable_http_proxy", 0)]
        # Sail would gzip its answers, which takes four times as long as writing them to a table.
        options.append(("grpc.compression_enabled_algorithms_bitset", 1))
        spark = ConnectSession(DefaultChannelBuilder(f"sc://{LOOPBACK}:{port}", options))
        spark.client.disable_reattachable_execute()
        spark.client.set_retry_policies([])
        spark.conf.set("spark.sql.ansi.enabled", "true")
        spark.conf.set("spark.sql.session.timeZone", zone)
        _close_listener(port)
        _take_back_ctrl_c()
        _servers.append(server)
        frames.SAIL_SESSIONS.add(spark)
        return cast(SparkSession, spark)


_servers: list[object] = []
"""A server stops when it is collected."""


def _take_back_ctrl_c() -> None:
    """Sail's own handler stops its server, and leaves a waiting Python thread asleep."""
    handler = signal.getsignal(signal.SIGINT)
    if handler is not None and threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGINT, handler)


def _close_listener(port: int) -> None:
    """The port has no authentication, and whoever connects may read this user's files."""
    process = psutil.Process()
    for each in process.net_connections("tcp"):
        if each.status == psutil.CONN_LISTEN and each.laddr[1] == port:
            # Sail still owns the descriptor, so its number must stay taken.
            with socket.socket() as dead:
                os.dup2(dead.fileno(), each.fd, inheritable=False)
    sockets = process.net_connections("tcp")
    served = [each for each in sockets if each.laddr and each.laddr[1] == port]
    ours = {each.laddr[1] for each in sockets if each.raddr and each.raddr[1] == port}
    if not served or any(not each.raddr or each.raddr[1] not in ours for each in served):
        for each in served:
            with socket.socket(fileno=os.dup(each.fd)) as connection:
                connection.shutdown(socket.SHUT_RDWR)
        raise Refused("Another process connected to the embedded engine as it started. Run again.")


_table_ids: dict[str, str] = {}


def meet_table(location: str, table_id: str | None) -> None:
    """Sail remembers a table's schema by its path and version, even once it has been dropped."""
    if _table_ids.get(location, table_id) != table_id:
        _table_ids.clear()
        _started.cache_clear()
        raise StaleEngine(f"{location} was replaced during the run")
    if table_id:
        _table_ids[location] = table_id


def tables_of(rows: DataFrame) -> Iterator[pa.Table]:
    """The query starts when the first is asked for."""
    connected: Any = rows
    client = connected.sparkSession.client
    replies = client.to_table_as_iterator(connected._plan.to_proto(client), {})
    return (reply for reply in replies if isinstance(reply, pa.Table))


def reachable(location: str) -> str:
    """Sail reads a path as a URL pattern, so one with a space, `%` or `[` needs a plain alias."""
    if is_uri(location) or re.fullmatch(r"[A-Za-z0-9_./=-]+", location):
        return location.replace("s3a://", "s3://", 1)
    os.makedirs(location, exist_ok=True)
    return _alias(location)


@cache
def _alias(folder: str) -> str:
    holder = files.scratch_folder()
    Path(holder, "link").symlink_to(folder)
    return f"{holder}/link"

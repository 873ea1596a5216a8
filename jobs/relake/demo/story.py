"""The demo's script. Every command in it is the real one."""

import contextlib
import os
import shlex
import shutil
import tempfile
from collections.abc import Callable
from datetime import timedelta
from importlib import resources
from pathlib import Path

import click

from relake.demo.shop import Shop
from relake.flow.replay import load
from relake.model.errors import EXIT_DIFFERS, RelakeError
from relake.systems import progress
from relake.systems.broker import Broker
from relake.systems.kafka import Cluster

Invoke = Callable[[list[str]], int]


def demo(invoke: Invoke, keep: bool) -> None:
    folder = Path(tempfile.mkdtemp(prefix="relake-demo-"))
    broker = Broker(folder / "kafka")
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
        _say("Starting a throwaway Kafka broker. Its jars are fetched the first time.")
        cleanup.enter_context(broker)
        for name in ("shipments.yaml", "orders.yaml", "orders.json"):
            (folder / name).write_bytes(resources.files("relake.demo").joinpath(name).read_bytes())
        (folder / "client.properties").write_text(f"bootstrap.servers={broker.bootstrap}\n")
        cluster = Cluster({"bootstrap.servers": broker.bootstrap}, timedelta(minutes=1))
        with contextlib.chdir(folder):
            _tell(Shop(cluster, folder / "lake"), invoke)
        if keep and broker.process:
            cleanup.pop_all()
            place = shlex.quote(str(folder))
            _say(
                f"The broker is still up at {broker.bootstrap}. To repeat any command:  cd {place}"
            )
            _say(f"When you are done:  kill {broker.process.pid} && rm -r {place}")
        else:
            _say(
                "Next: `relake demo --keep` to play with this, or `relake init` for your own topic."
            )


def _tell(shop: Shop, invoke: Invoke) -> None:
    def relake(command: str, exit_code: int = 0) -> None:
        _say(f"$ relake {command}", fg="cyan")
        if (code := invoke(command.split())) != exit_code:
            raise RelakeError(f"The demo expected exit code {exit_code} here, and got {code}.")

    stored = shop.lose_two_shipments()
    _say(
        "1. A consumer of `shipments` reads five orders, commits offset 3, and crashes on"
        f" order-2.\n   It restarts from its commit, so the table has only {', '.join(stored)}."
    )
    relake("verify shipments.yaml --from earliest", EXIT_DIFFERS)
    relake("run shipments.yaml --from earliest")

    with progress.step("Selling things"):
        sent = shop.mangle_orders()
    _say(
        f"2. The same on {sent:,} order events, with duplicates, late events and broken records.\n"
        "   For a while the consumer dropped cents, skipped batches and wrote some twice."
    )
    relake("verify orders.yaml --from earliest", EXIT_DIFFERS)
    _say("3. The consumer is mended and keeps writing to both tables while relake repairs them.")
    with shop.trading():
        relake("run orders.yaml --from earliest")
    _say(
        f"4. The live job made {shop.live_commits} commits meanwhile. A second run changes nothing."
    )
    relake("run orders.yaml --from earliest")

    repair = next(each for each in load("orders.yaml").runs() if each.receipt.wrote)
    order_id = repair.sinks["orders"].examples[0]["key"]["order_id"]
    shop.refund(order_id)
    _say(
        f"5. Another job refunds {order_id}. An undo takes back relake's rows, and keeps that one."
    )
    relake("undo orders.yaml last --execute")


def _say(text: str, fg: str | None = None) -> None:
    progress.clear()
    click.secho(f"\n{text}", bold=True, fg=fg, color=False if os.environ.get("NO_COLOR") else None)

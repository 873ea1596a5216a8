"""Stored receipts of earlier formats, as the current one. The files stay as they are."""

from typing import Any

from relake.model.receipt import FORMAT

Document = dict[str, Any]


def migrated(receipt: Document) -> Document:
    if receipt["format"] == 1:
        receipt = receipt | {"memory": _by_table(receipt.get("memory", {}), receipt["sinks"])}
    return receipt | {"format": FORMAT}


def _by_table(memory: Document, sinks: dict[str, Document]) -> Document:
    """Format 1 kept deletes by the sink's name, and took every sink to be as far as `last-run`."""
    deletes = memory.get("deletes", {})
    events = [name for name, sink in sinks.items() if sink["kind"] == "events"]
    tables = []
    for name in {**sinks, **deletes}:
        table = {"name": name, "sink": name, "location": "", "deletes": deletes.get(name)}
        if sink := sinks.get(name):
            table |= {
                "location": sink["table"],
                "table_id": sink["table_id"],
                "version": (sink["after"] or sink["before"])["version"],
                "caught_up": True,
                "built_from": events[0] if len(events) == 1 else None,
            }
        tables.append(table)
    return memory | {"tables": tables}

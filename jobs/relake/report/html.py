"""Results as HTML: one page that needs no other file, or a fragment for a notebook."""

from functools import cache

import jinja2

from relake.model.explanation import Explanation
from relake.model.receipt import Receipt
from relake.report import charts, explanation, verdict
from relake.report.plain import printable
from relake.report.text import colour_of, sink_columns


def receipt_html(receipt: Receipt, job_file: str = "JOB", template: str = "receipt") -> str:
    return (
        _templates()
        .get_template(f"{template}.html")
        .render(
            receipt=receipt,
            verdict=verdict.verdict(receipt),
            colour=colour_of(receipt),
            notes=list(verdict.notes(receipt)),
            next_command=verdict.next_command(receipt, job_file),
            outcomes=sink_columns(receipt),
            charts=charts,
        )
    )


def receipt_page(receipt: Receipt, job_file: str) -> str:
    return receipt_html(receipt, job_file, "page")


def explanation_html(found: Explanation) -> str:
    return _templates().get_template("explanation.html").render(found=found, words=explanation)


def incident_page(record: object) -> str:
    return _templates().get_template("incident.html").render(record=record)


@cache
def _templates() -> jinja2.Environment:
    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("relake.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        # Escaping leaves control characters, which can reorder the text around them.
        finalize=lambda value: printable(value) if type(value) is str else value,
    )
    templates.filters["number"] = "{:,}".format
    templates.filters["percent"] = "{:.3f}%".format
    return templates

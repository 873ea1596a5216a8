"""The receipt's page, as a real browser builds and draws it."""

import os
import shutil
import subprocess

import pytest

from relake.report.html import receipt_page
from support.pages import MARKUP, Page, hostile_run

pytestmark = pytest.mark.slow

QUIET = (
    "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking"
    " --disable-component-update --disable-sync"
)
MEASURE = """<script>
  const widths = [...document.querySelectorAll(".shares rect")].map(r => r.getBBox().width);
  const bars = [...document.querySelectorAll(".damage")].filter(r => r.getBBox().height > 0);
  const page = document.documentElement;
  document.body.append(`shares ${widths.map(w => Math.round(w / widths[0]))};`,
    `damage ${bars.length};`, `overflows ${page.scrollWidth > page.clientWidth};`);
</script>"""


def in_chromium(html, folder):
    if not (program := shutil.which("chromium")):
        pytest.skip("Chromium is not installed")
    (folder / "page.html").write_text(html)
    command = [program, *QUIET.split(), f"--user-data-dir={folder / 'profile'}", "--dump-dom"]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    command += ["--host-resolver-rules=MAP * ~NOTFOUND", (folder / "page.html").as_uri()]
    return Page(subprocess.run(command, capture_output=True, text=True, timeout=300).stdout)


def test_records_stay_text_and_the_charts_are_drawn_to_scale(embedded_lab, tmp_path):
    result = hostile_run(embedded_lab)

    page = in_chromium(receipt_page(result.receipt, "job.yaml"), tmp_path)
    assert MARKUP in page.text
    assert not page.tags & {"script", "img"}

    # The whole page forbids scripts, so the notebook's fragment is what gets measured.
    measured = in_chromium(
        f"<!doctype html><meta charset=utf-8>{result._repr_html_()}{MEASURE}", tmp_path
    )
    assert "shares 1,1;damage 1;overflows false;" in measured.text

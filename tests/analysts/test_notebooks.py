import nbformat
import pytest
from nbclient import NotebookClient

from support.incident import ROOT

SHOWN = {
    "check_a_replay": ["<h1", "Differs", "'applied'", "repaired", "highest version", "'matches'"],
    "explore_quarantine": ["known_status", "12,50", "quarantined: known_status"],
}


@pytest.mark.parametrize("path", sorted(ROOT.glob("notebooks/*.ipynb")), ids=lambda it: it.stem)
def test_a_notebook_runs_with_no_broker(path, tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    notebook = nbformat.read(path, as_version=4)
    NotebookClient(notebook, resources={"metadata": {"path": path.parent}}).execute()

    outputs = [output for cell in notebook.cells for output in cell.get("outputs", ())]
    assert [output.text for output in outputs if output.get("name") == "stderr"] == []
    richest = (
        output.get("text") or output.data.get("text/html") or output.data["text/plain"]
        for output in outputs
    )
    shown = "\n".join(richest)
    assert [text for text in SHOWN[path.stem] if text not in shown] == []

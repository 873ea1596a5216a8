"""What another user of the machine can see of a run."""

import os
import stat
import subprocess
from contextlib import suppress

import psutil
import pytest

from support.cli import COMMAND
from support.lab import DELETING, event

SECRET = "hunter2-of-the-lake"


def is_open_to_others(file, root):
    way = [folder for folder in file.parents if folder.is_relative_to(root)]
    enterable = all(folder.stat().st_mode & stat.S_IXOTH for folder in way)
    return enterable and file.stat().st_mode & stat.S_IROTH


@pytest.mark.parametrize("engine", ["embedded", pytest.param("spark", marks=pytest.mark.slow)])
def test_no_secret_is_in_the_process_list_and_no_record_in_an_open_file(lab, kafka):
    lab.use_kafka(kafka)
    lab.send(event("a", 1), event("a", 1), event("b", 1, "DELETED"), "broken")
    source = {"kafka": {"bootstrap.servers": kafka.bootstrap, "ssl.key.password": SECRET}}
    settings = {
        "spark.hadoop.fs.s3a.secret.key": SECRET,
        "spark.driver.extraJavaOptions": f"-Djavax.net.ssl.keyStorePassword={SECRET}",
        "spark.driver.resourcesToken": SECRET,
    }
    lab.job(source, {"spark": settings}, s=DELETING)
    folders = [lab.folder / "workspace", lab.folder / "scratch"]
    for folder in folders:
        folder.mkdir(0o755)

    seen, exposed = set(), set()
    command = [*COMMAND, "run", lab.file, "--from", "earliest", "--engine", lab.engine]
    environment = {**os.environ, "TMPDIR": str(folders[1])}
    with psutil.Popen(command, stdout=subprocess.DEVNULL, env=environment, umask=0o022) as run:
        while run.poll() is None:
            with suppress(psutil.Error, FileNotFoundError):
                seen |= {" ".join(each.cmdline()) for each in [run, *run.children(recursive=True)]}
                files = ((f, root) for root in folders for f in root.rglob("*") if f.is_file())
                exposed |= {file for file, root in files if is_open_to_others(file, root)}

    assert (run.returncode, lab.rows("s", "k")) == (0, [("a",)])
    assert any("org.apache.spark" in line for line in seen) == (lab.engine == "spark")
    assert ([line for line in seen if SECRET in line], exposed) == ([], set())

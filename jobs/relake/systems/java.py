"""Finding Java, and fetching jars into the user's cache folder."""

import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from xml.sax.saxutils import quoteattr

import platformdirs

from relake.model.errors import PassingTrouble, UsageError
from relake.systems import progress

OLDEST_JAVA = 25
INSTALL_JAVA = (
    f"Install Java {OLDEST_JAVA} (`apt install openjdk-{OLDEST_JAVA}-jre-headless`,"
    f" `brew install openjdk@{OLDEST_JAVA}`), or set JAVA_HOME to it."
)


def cache_folder() -> Path:
    return Path(os.environ.get("RELAKE_CACHE") or platformdirs.user_cache_dir("relake"))


def java(needed_for: str) -> str:
    home = os.environ.get("JAVA_HOME")
    program = shutil.which("java", path=str(Path(home, "bin")) if home else None)
    if program is None:
        raise UsageError(f"{needed_for} needs Java, and none was found. {INSTALL_JAVA}")
    if (version := _major_version(program)) < OLDEST_JAVA:
        found = f"is Java {version}" if version else "does not run"
        raise UsageError(f"{needed_for} needs Java, and {program} {found}. {INSTALL_JAVA}")
    return program


@cache
def _major_version(program: str) -> int:
    said = subprocess.run([program, "-version"], capture_output=True, text=True, check=False)
    found = re.search(r'version "(?:1\.)?(\d+)', said.stderr)
    return int(found[1]) if found else 0


def pyspark_jars() -> Path:
    package = importlib.util.find_spec("pyspark")
    assert package is not None
    return Path(str(package.origin)).parent / "jars"


def jars(name: str, coordinates: Sequence[str]) -> Path:
    """The folder that holds these `group:artifact:version` jars and all that they need."""
    digest = hashlib.sha256(" ".join(coordinates).encode()).hexdigest()[:12]
    folder = cache_folder() / "jars" / f"{name}-{digest}"
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as work:
            _fetch(name, coordinates, Path(work))
            # The folder appears whole or not at all, so a fetch that was killed is never trusted.
            if not folder.exists():
                Path(work, "jars").rename(folder)
    return folder


def _fetch(name: str, coordinates: Sequence[str], work: Path) -> None:
    (work / "ivy.xml").write_text(_module(coordinates))
    (work / "settings.xml").write_text(_settings(os.environ.get("RELAKE_MAVEN_REPOSITORY")))
    ivy = next(pyspark_jars().glob("ivy-*.jar"))
    command = [java(f"Fetching the {name} jars"), "-jar", str(ivy), "-ivy", "ivy.xml"]
    command += ["-settings", "settings.xml", "-cache", "cache", "-types", "jar", "bundle"]
    command += ["-retrieve", "jars/[organisation]-[artifact]-[revision](-[classifier]).[ext]"]
    log = cache_folder() / f"{name}-jars.log"
    with (
        progress.step(f"Fetching the {name} jars, once") as advance,
        log.open("w") as lines,
        subprocess.Popen(
            command, cwd=work, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        ) as process,
    ):
        for line in process.stdout or ():
            lines.write(line)
            advance("[SUCCESSFUL ]" in line)
    if process.returncode:
        raise PassingTrouble(
            f"The {name} jars ({', '.join(coordinates)}) could not be fetched; {log} says why."
            " Check the network, or set RELAKE_MAVEN_REPOSITORY to a Maven mirror that has them."
        )


def _module(coordinates: Sequence[str]) -> str:
    dependency = '<dependency org="{}" name="{}" rev="{}" conf="default->default"/>'
    listed = "".join(dependency.format(*each.split(":")) for each in coordinates)
    return (
        '<ivy-module version="2.0"><info organisation="relake" module="jars"/>'
        f"<dependencies>{listed}</dependencies></ivy-module>"
    )


def _settings(mirror: str | None) -> str:
    root = f"root={quoteattr(mirror)}" if mirror else ""
    return (
        '<ivysettings><settings defaultResolver="maven"/><resolvers>'
        f'<ibiblio name="maven" m2compatible="true" {root}/></resolvers></ivysettings>'
    )

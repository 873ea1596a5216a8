"""Reaching Kafka and a workspace: through a job file, or with Kafka's own flags and no job."""

import shlex
from dataclasses import dataclass
from datetime import timedelta
from functools import cached_property

import platformdirs
from pydantic import SecretStr

from relake.flow.jobs import read_job, refuse_another_jobs_workspace
from relake.model.errors import UsageError
from relake.model.job import Job
from relake.model.source import INCLUDE
from relake.model.values import located
from relake.read.topics import Topics
from relake.systems.kafka_settings import client_settings
from relake.systems.workspace import Workspace

PATIENCE_WITH_NO_JOB = timedelta(seconds=15)


@dataclass(frozen=True)
class Access:
    """The words that a command was given."""

    job_file: str | None = None
    bootstrap_server: str | None = None
    command_config: str | None = None
    workspace_root: str | None = None

    def __post_init__(self) -> None:
        if self.job_file and (self.bootstrap_server or self.command_config or self.workspace_root):
            raise UsageError(
                "A job file names its own Kafka and workspace. Give either JOB, or"
                " --bootstrap-server with --command-config and --workspace."
            )
        if not (self.job_file or self.bootstrap_server or self.command_config):
            raise UsageError("Name the cluster: give a job file, or --bootstrap-server HOST:PORT.")

    @cached_property
    def job(self) -> Job | None:
        return read_job(self.job_file) if self.job_file else None

    @property
    def timezone(self) -> str | None:
        return self.job.timezone if self.job else None

    @cached_property
    def workspace(self) -> Workspace:
        if self.job:
            refuse_another_jobs_workspace(self.job)
            return Workspace(self.job.workspace)
        return Workspace(located(self.workspace_root or platformdirs.user_data_dir("relake"), "."))

    @property
    def history(self) -> Workspace | None:
        """Where `last-run` and `run:` are looked up, which only a job has."""
        return self.workspace if self.job else None

    @cached_property
    def kafka(self) -> Topics:
        if self.job is None:
            return Topics(client_settings(self._given_settings()), PATIENCE_WITH_NO_JOB)
        if self.job.source.kafka is None:
            raise UsageError(f"{self.job_file} reads a dump, not Kafka. Use --bootstrap-server.")
        return Topics(client_settings(self.job.source.kafka), self.job.retry_for)

    def command(self, words: str, *options: str) -> str:
        """A command line that reaches the same cluster and workspace."""
        flags = {
            "--bootstrap-server": self.bootstrap_server,
            "--command-config": self.command_config,
            "--workspace": self.workspace_root,
        }
        given = [word for flag, value in flags.items() if value for word in (flag, value)]
        return f"relake {words} {shlex.join([*(given or [str(self.job_file)]), *options])}"

    def _given_settings(self) -> dict[str, SecretStr]:
        included = self.command_config and located(self.command_config, ".")
        settings = {INCLUDE: included, "bootstrap.servers": self.bootstrap_server}
        return {key: SecretStr(value) for key, value in settings.items() if value}

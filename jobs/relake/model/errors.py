"""What can go wrong, by what the caller should do about it."""

from typing import TYPE_CHECKING, ClassVar

if TYPE_CHECKING:
    from relake.model.receipt import Receipt

EXIT_DIFFERS = 5


class RelakeError(Exception):
    """The root error. Its message gives what happened and the next step."""

    exit_code: ClassVar[int] = 1
    kind: ClassVar[str] = "unexpected"
    heading: ClassVar[str] = "Error"

    def __init__(self, message: str, receipt: Receipt | None = None) -> None:
        super().__init__(message)
        self.receipt = receipt
        self.job_file = "JOB"
        """As the user typed it, for the next command."""
        self.resumed: tuple[str, ...] = ()
        """The interrupted runs that the command finished before it failed."""


class UsageError(RelakeError):
    """The command or the job file is wrong: edit it."""

    exit_code = 2
    kind = "usage"


class Refused(RelakeError):
    """Going on would lose or damage data. No sink was written."""

    exit_code = 3
    kind = "refused"
    heading = "Refused"


class Untrusted(Refused):
    """The embedded engine is not known to give Spark's answer here. `auto` moves on to Spark."""


class OutOfMemory(Untrusted):
    """A query does not fit the embedded engine's limit."""


class StaleEngine(Untrusted):
    """The embedded engine remembers a table that has been replaced. A new one will not."""


class Unfinished(RelakeError):
    """A sink was written, but the run is not finished or not proven."""

    exit_code = 4
    kind = "unfinished"
    heading = "Unfinished"


class PassingTrouble(RelakeError):
    """The same command may well work later."""

    exit_code = 75
    kind = "passing"
    heading = "Try again"


class Outlasted(PassingTrouble):
    """This run has waited for as long as it should, so no outer step tries again."""

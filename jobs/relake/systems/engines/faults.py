"""An engine's exception, in relake's terms."""

import errno
import re
from collections.abc import Iterator
from contextlib import contextmanager

from py4j.protocol import Py4JError
from pyspark.errors import PySparkException
from pyspark.logger import PySparkLogger

from relake.model.errors import OutOfMemory, PassingTrouble, Refused, RelakeError, UsageError
from relake.systems.progress import log

CARRIED = re.compile(r"relake error (\d+) <<(.*?)>> end", re.DOTALL)
BAD_VALUE_CLASS = re.compile(
    r"\[((?:[A-Z]+_)*(?:CAST_|OVERFLOW|DIVIDE_BY_ZERO|OUT_OF_RANGE|INVALID_ARRAY_INDEX"
    r"|CANNOT_PARSE|USER_RAISED)[A-Z_.]*)\] "
)
"""Spark's error classes."""
BAD_VALUE = re.compile(
    r"(Can't cast|Cannot cast|Cast error|Arithmetic overflow|[Dd]ivi(?:de|sion) by zero)"
)
"""Sail gives no class."""
ERRNO = re.compile(r"(?:\(os error|\[Errno) (\d+)[)\]]")
PASSING_ERRNOS = {
    *(errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EIO, errno.ESTALE, errno.EMFILE),
    *(errno.ETIMEDOUT, errno.ECONNREFUSED, errno.ECONNRESET),
}
DENIED_ERRNOS = {errno.EACCES, errno.EPERM, errno.EROFS, errno.ENOTDIR, errno.EEXIST}
NAMES = re.compile(r"""`[^`\n]*`|(?<![\w/])(?:\w+:)?/[^\s'"]+|[\w.=-]+(?:/[\w.=-]+){2,}""")
"""Columns and paths, which say what the user called them and not what went wrong."""
EXHAUSTED = re.compile("Resources exhausted|Failed to allocate additional|Not enough memory to")
DENIED = re.compile(
    r"Permission denied|Read-only file|Not a directory|Operation not permitted|AccessDenied"
    r"|403 Forbidden|Mkdirs failed|ParentNotDirectory|File exists"
)
PASSING = re.compile(
    r"No space left|Disk quota|timed? ?out|Connection (refused|reset)|error sending request"
    r"|Service ?Unavailable|SlowDown|Internal ?(Server )?Error|Input/output error|File too large"
    r"|UnknownHost|ExecutorLostFailure|worker exited unexpectedly",
    re.IGNORECASE,
)


def carried(error: RelakeError) -> RuntimeError:
    """Only an exception's text comes back from an executor, or through delta-rs."""
    return RuntimeError(f"relake error {error.exit_code} <<{error}>> end")


def gist(error: BaseException) -> str:
    """The line that says what went wrong, without Java's stack or the engine's plan."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()] or [repr(error)]
    causes = [line for line in lines if line.startswith(("Caused by:", ": "))]
    line = re.sub(r"^(Caused by)?: |SQLSTATE: \w+.*", "", causes[-1] if causes else lines[0])
    return line.strip().rstrip(".")[:500]


def diagnosed(error: BaseException, discreet: bool) -> RelakeError | None:
    text = str(error)
    if found := CARRIED.search(text):
        kinds = {kind.exit_code: kind for kind in (UsageError, Refused, PassingTrouble)}
        return kinds.get(int(found[1]), RelakeError)(found[2])
    text = NAMES.sub(" ", text)
    if found := BAD_VALUE_CLASS.search(text):
        return _bad_value(found[1] if discreet else gist(error))
    numbers = {getattr(error, "errno", None), *map(int, ERRNO.findall(text))}
    is_denied, is_passing = bool(numbers & DENIED_ERRNOS), bool(numbers & PASSING_ERRNOS)
    if not (is_denied or is_passing):
        # Java and the object stores give only words.
        if EXHAUSTED.search(text):
            return OutOfMemory("the run needs more than `--memory` allows")
        if found := BAD_VALUE.search(text):
            return _bad_value(found[1] if discreet else gist(error))
        is_denied, is_passing = bool(DENIED.search(text)), bool(PASSING.search(text))
    if is_denied:
        return Refused(f"Storage refused: {gist(error)}. Check the path and its rights.")
    if is_passing:
        return PassingTrouble(f"Storage or a worker failed: {gist(error)}. Run again.")
    return None


def _bad_value(said: str) -> Refused:
    """The engine's own words quote the value, and do not say which field it came from."""
    return Refused(
        f"An expression in the job failed on a value: {said}. Use try_cast or try_divide, or add a"
        " rule that quarantines such events."
    )


@contextmanager
def _unlogged() -> Iterator[None]:
    """pyspark also prints each SQL error to stderr, with Java's stack and the offending value."""
    loggers = [PySparkLogger.getLogger(f"{api}QueryContextLogger") for api in ("SQL", "DataFrame")]

    def never(record: object) -> bool:
        return False

    for logger in loggers:
        logger.addFilter(never)
    try:
        yield
    finally:
        for logger in loggers:
            logger.removeFilter(never)


@contextmanager
def explaining(discreet: bool, also: tuple[type[Exception], ...] = ()) -> Iterator[None]:
    try:
        with _unlogged():
            yield
    except (PySparkException, Py4JError, OSError, *also) as error:
        if known := diagnosed(error, discreet):
            raise known from None
        if discreet:
            raise RelakeError(
                f"The engine failed with {type(error).__name__}. Its message may quote a masked"
                " value: run without `source.mask` to see it."
            ) from None
        log.debug("The engine failed", exc_info=True)
        raise RelakeError(f"The engine failed: {gist(error)}.") from error

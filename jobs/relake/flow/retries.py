"""Whether a command is a retry of an earlier run. It is told by its words, as `-2h` moves on."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from relake.model.errors import Refused, RelakeError
from relake.model.range import Range, Request
from relake.model.receipt import Receipt
from relake.systems import progress


def is_same_command(earlier: Receipt, request: Request, replace: dict[str, str]) -> bool:
    # Each replay of the quarantine has the same words, whichever entries it chose.
    if earlier.request is None or request.quarantine:
        return False
    return _range_words(earlier.request) == _range_words(request) and _takes_the_same(
        earlier, request, replace
    )


def refuse_another_range(
    earlier: Receipt, request: Request, replace: dict[str, str], resolve: Callable[[], Range]
) -> None:
    """`earlier` has the same `--run-id`. After a refusal, all but the range may be mended."""
    assert earlier.request is not None
    same_range = _range_words(earlier.request) == _range_words(request)
    if not same_range:
        with suppress(Refused):
            same_range = resolve().spans == earlier.range
    if same_range and (earlier.status == "refused" or _takes_the_same(earlier, request, replace)):
        return
    raise Refused(
        f"--run-id {earlier.run_id} already names run {earlier.run}, which was given"
        f" {'another --where or --replace' if same_range else 'another range'}. Give this run an"
        " id of its own, or repeat that run's options to retry it."
    )


@contextmanager
def reporting(finished: Sequence[str]) -> Iterator[None]:
    """A command that fails still says which runs it finished first. The list may grow meanwhile."""
    try:
        yield
    except BaseException as error:
        if not finished:
            raise
        said = f"Before this, the command finished the interrupted run {', '.join(finished)}."
        if not isinstance(error, RelakeError):
            progress.notices.warning("%s", said)
            raise
        error.args, error.resumed = (f"{error} {said}",), tuple(finished)
        error.receipt = error.receipt and error.receipt.but(resumed=error.resumed)
        raise


def _range_words(request: Request) -> tuple[object, ...]:
    return request.start, request.end, request.partitions, request.limit


def _takes_the_same(earlier: Receipt, request: Request, replace: dict[str, str]) -> bool:
    assert earlier.request is not None
    asked = (earlier.request.where, earlier.request.quarantine, earlier.replace)
    return asked == (request.where, request.quarantine, replace)

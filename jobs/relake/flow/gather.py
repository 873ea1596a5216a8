"""Gathering evidence: one read of the log around the range, for every sink's doubts at once."""

from collections.abc import Sequence

from relake.evidence.doubts import Earlier
from relake.evidence.question import Question
from relake.evidence.related import Evidence
from relake.flow import intake
from relake.flow.intake import Intake
from relake.flow.sieve import Sieve
from relake.flow.surroundings import Oldest, Reach, Read, Surroundings
from relake.model.range import Partition
from relake.model.sink import upstream_of
from relake.model.times import from_millis
from relake.systems.shelf import Shelf


def gather(
    questions: Sequence[Question], taken: Intake, surroundings: Surroundings, shelf: Shelf
) -> tuple[dict[str, Evidence], int]:
    """Each sink's evidence, and how many offsets were read for it."""
    if not questions:
        return {}, 0
    run, receipt, rejected = surroundings.run, surroundings.receipt, taken.rejected
    is_narrowed = bool(receipt.request and receipt.request.where)
    if is_narrowed:  # what --where leaves out is evidence too
        rejected = intake.reject(taken.read, run.job, surroundings.bindings, None, shelf)
    in_range = Read(taken.read, rejected, is_narrowed or bool(receipt.records.quarantined))
    sieves = [Sieve(run, question, in_range) for question in questions]

    stretches = list(surroundings.stretches(_reach(sieves)))
    for stretch, read in surroundings.read(stretches, shelf):
        for sieve in sieves:
            sieve.sift(read, stretch)

    spans = [span for stretch in stretches for span in stretch.spans]
    every = (*surroundings.in_range, *spans)
    evidence = {s.question.binding.name: s.evidence(taken, surroundings, every) for s in sieves}
    return evidence, sum(span.offsets for span in spans)


def _reach(sieves: Sequence[Sieve]) -> Reach:
    needs = [need for sieve in sieves for need in sieve.needs]
    oldest: dict[Partition, Oldest] = {}
    for need in (need for need in needs if need["later"] and need["offset"] is not None):
        source = Partition(need["topic"], need["partition"])
        timestamp = None if need["millis"] is None else from_millis(need["millis"])
        other = oldest.get(source, Oldest(need["offset"], timestamp))
        stamps = filter(None, (timestamp, other.timestamp))
        oldest[source] = Oldest(min(need["offset"], other.offset), min(stamps, default=None))
    return Reach(
        earlier=Earlier(max(need["earlier"] for need in needs)),
        later=any(need["later"] for need in needs),
        oldest=oldest,
        tells_pending=any(upstream_of(sieve.question.binding.sink) for sieve in sieves),
    )

"""The groups that stay as they are, whatever their events give."""

from pyspark.sql import DataFrame

from relake.changes.diff import Comparison, overruled
from relake.changes.names import AT, VETO
from relake.changes.outcomes import AHEAD, KEPT, UNSURE, held
from relake.changes.survivors import FORCED
from relake.evidence import shields
from relake.evidence.doubts import group_of
from relake.evidence.question import Question
from relake.evidence.related import Evidence
from relake.sinks.binding import Binding
from relake.systems import frames


def veto(rows: DataFrame, binding: Binding, why: str) -> DataFrame:
    return frames.select(rows, frames.as_they_are(group_of(binding)) | {VETO: why})


def applied(vetoes: list[DataFrame], comparison: Comparison, question: Question) -> Comparison:
    if not vetoes:
        return comparison
    # By name `unsure` comes last, as it should: any other veto has settled the group.
    first = frames.grouped(
        frames.stacked(*vetoes), group_of(question.binding), {VETO: f"min({VETO})"}
    )
    return overruled(comparison, question.shelf.save("vetoes", first))


def for_stored_rows(
    comparison: Comparison,
    binding: Binding,
    evidence: Evidence,
    stored: DataFrame | None,
    shielding: DataFrame | None,
) -> list[DataFrame]:
    """For rows that no record of the run gives, and that the run would overwrite or remove."""
    horizon, strays, found = evidence.horizon, comparison.strays, list[DataFrame]()
    if evidence.quarantined and stored is not None:
        found.append(veto(shields.placed_at(stored, evidence.quarantined.rows), binding, KEPT))
    if strays is not None and shielding is not None:
        shielded = frames.only(shielding, group_of(binding)).distinct()
        found.append(veto(frames.having(strays, shielded), binding, UNSURE))
    if not comparison.wanted.replacing:
        return found

    def is_gone(at: str, with_no_position: bool) -> str:
        unplaced = str(with_no_position).lower()
        return f"if({at}.offset is null, {unplaced}, not {horizon.has_record(at)})"

    # Retention drops a key's oldest records first. Compaction may keep a late one over a newer.
    overridden = f"{FORCED} and {AHEAD} and {is_gone(held(AT), horizon.is_compacted)}"
    found += [veto(pairs.where(overridden), binding, UNSURE) for pairs in comparison.pairs]
    if strays is not None:
        if evidence.filtered is not None:
            strays = frames.lacking(strays, evidence.filtered)
        found.append(veto(strays.where(is_gone(AT, not horizon.is_whole)), binding, UNSURE))
    return found

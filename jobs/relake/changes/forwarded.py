"""Records that carry the origin headers of another, because a consumer passed them on.

relake's own copies are signed, and the decoder has judged those. With no signature, only other
records show it: copies of one record are alike, and the records that were derived from it differ.
"""

from collections.abc import Sequence

from pyspark.sql import DataFrame

from relake.changes import hashing
from relake.changes.names import AT
from relake.model import sql, types
from relake.model.origin import COPY_DIGEST, COPY_OF
from relake.model.records import KAFKA, RAW, RECORD
from relake.systems import frames

OWN_PLACE = "named_struct({}, 'attempt', 0)".format(
    ", ".join(
        f"'{part}', {RAW}.{part}"
        for part in ("topic", "topic_id", "partition", "offset", "timestamp")
    )
)


def derived(events: DataFrame, fields: types.Struct, stored: Sequence[DataFrame]) -> DataFrame:
    """The RECORD of each event that stands at its own place after all.

    `stored` has the AT of the tables' rows. What an earlier run put at its own place stays there.
    """
    events = events.where(f"{KAFKA}.attempt > 0")
    own = frames.select(events, {RECORD: RECORD} | _place(RAW))
    settled = (
        frames.having(own, _among(places.where(f"{AT}.attempt = 0"), own)) for places in stored
    )
    return frames.stacked(_disputed(events, fields), *settled).distinct()


def _place(at: str) -> dict[str, str]:
    return {part: f"{at}.{part}" for part in ("topic", "partition", "offset", "timestamp")}


def _among(places: DataFrame, own: DataFrame) -> DataFrame:
    return frames.having(frames.select(places, _place(AT)), own.drop(RECORD)).distinct()


def _disputed(events: DataFrame, fields: types.Struct) -> DataFrame:
    names = ", ".join(map(sql.text, (COPY_OF, COPY_DIGEST)))
    sending = f"filter({RAW}.headers, h -> h.key in ({names}))"
    claim = {part: f"{KAFKA}.{part}" for part in ("topic", "partition", "offset", "attempt")}
    claim |= {"found_in": f"{RAW}.topic"}
    claim |= {"sending": f"xxhash64(transform({sending}, h -> xxhash64(h.value)))"}
    is_home = f"{RAW}.topic = {KAFKA}.topic and {RAW}.partition = {KAFKA}.partition"
    claims = frames.select(
        events,
        claim | {RECORD: RECORD, "content": hashing.row_hash(fields), "is_home": is_home},
    )
    # In the origin's own partition the copy comes first, and then what was made from it.
    summary = {
        "differ": "min(content) != max(content)",
        "copy": f"min_by(if(is_home, content, null), if(is_home, {RECORD}, {2**63 - 1}L))",
    }
    disputed = frames.grouped(claims, list(claim), summary).where("differ")
    claims = frames.beside(claims, disputed, list(claim))
    return frames.only(claims.where("differ and not (is_home and content <=> copy)"), [RECORD])

"""Records that carry the origin headers of another, because a consumer passed them on.

relake's own copies are signed, and the decoder has judged those. With no signature, only other
records show it: copies of one record are alike, and the records that were derived from it differ.
"""

from pyspark.sql import DataFrame

from relake.changes import hashing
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


def derived(events: DataFrame, fields: types.Struct) -> DataFrame:
    """The RECORD of each event that stands at its own place after all."""
    names = ", ".join(map(sql.text, (COPY_OF, COPY_DIGEST)))
    sending = f"filter({RAW}.headers, h -> h.key in ({names}))"
    claim = {part: f"{KAFKA}.{part}" for part in ("topic", "partition", "offset", "attempt")}
    claim |= {"found_in": f"{RAW}.topic"}
    claim |= {"sending": f"xxhash64(transform({sending}, h -> xxhash64(h.value)))"}
    is_home = f"{RAW}.topic = {KAFKA}.topic and {RAW}.partition = {KAFKA}.partition"
    claims = frames.select(
        events.where(f"{KAFKA}.attempt > 0"),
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

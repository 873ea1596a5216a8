"""`--set FIELD=SQL`: correcting a field of each letter before it is sent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

from msgspec import Struct

from relake.dlq.documents import json_object
from relake.dlq.expressions import Expressions
from relake.dlq.letter import Letter
from relake.dlq.masking import Mask
from relake.dlq.splice import with_field
from relake.model.errors import Refused, UsageError

EXAMPLES = 5


@dataclass(frozen=True)
class Correction:
    field: str
    """A dot goes into a nested object."""
    sql: str

    @property
    def path(self) -> tuple[str, ...]:
        return (self.field[1:-1],) if self.field.startswith("`") else (*self.field.split("."),)


class Change(Struct, frozen=True):
    place: str
    field: str
    before: str | None
    after: str | None


def parse_correction(written: str) -> Correction:
    field, _, sql = (part.strip() for part in written.partition("="))
    correction = Correction(field, sql)
    if not (sql and all(correction.path)):
        raise UsageError('--set takes FIELD=SQL, such as --set "currency=upper(currency)".')
    return correction


def corrected(
    letters: Sequence[Letter], corrections: Sequence[Correction], expressions: Expressions
) -> dict[str, bytes]:
    """The new value of each letter that changes, by place. Every SQL sees the old values."""
    letters = [letter for letter in letters if letter.value is not None] if corrections else []
    if not letters:
        return {}
    if broken := [letter for letter in letters if json_object(letter.value) is None]:
        raise Refused(
            f"--set needs JSON objects, and {len(broken):,} of these letters, such as"
            f" {broken[0].place}, hold something else. Nothing was sent. Narrow with --cause."
        )
    fields = {correction.path: correction.sql for correction in corrections}
    values = {}
    for letter, new in zip(letters, expressions.new_values(letters, fields), strict=True):
        document = (letter.value or b"").decode()
        for path, text in new.items():
            try:
                document = with_field(document, path, text)
            except ValueError:
                raise Refused(
                    f"--set {'.'.join(path)}: in {letter.place} that path goes through a value"
                    " that is not an object. Nothing was sent. Narrow with --where."
                ) from None
        if (value := document.encode()) != letter.value:
            values[letter.place] = value
    return values


def examples(
    letters: Sequence[Letter],
    values: Mapping[str, bytes],
    corrections: Sequence[Correction],
    mask: Mask,
) -> list[Change]:
    changes = []
    for letter in islice((letter for letter in letters if letter.place in values), EXAMPLES):
        old, new = letter.value or b"", values[letter.place]
        for correction in corrections:
            before, after = (mask.field(correction.path, value) for value in (old, new))
            # A new value that was computed from a masked one may give it away.
            if mask.named_in(correction.sql):
                after = mask.HIDDEN
            changes.append(Change(letter.place, correction.field, before, after))
    return changes

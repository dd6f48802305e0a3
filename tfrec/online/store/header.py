"""What a store says about itself, so that it is never misread."""

from collections.abc import Sequence
from hashlib import blake2b

from pydantic import BaseModel
from pydantic_core import from_json, to_json

from tfrec.errors import UserError
from tfrec.features.fields import scene_key_field
from tfrec.features.schema import Schema
from tfrec.online.store.backend import Reader, StoreDown, Table
from tfrec.online.store.keys import HEADER

FORMAT = 1
_ADVICE = "Use `tfrec load-store RUN`."


def layout_of(schema: Schema) -> str:
    """A fingerprint of what decides the meaning of stored values. Retraining on more data does not change it."""
    scene = scene_key_field(schema.fields["scene"])
    profile = sorted({(field.column, field.type) for field in schema.fields["user"]})
    meaning = schema.statistics, schema.actions, schema.has_history, schema.task_bits(), scene and scene.column, profile
    return blake2b(to_json(meaning), digest_size=8).hexdigest()


class Header(BaseModel):
    """Times are milliseconds since 1970.

    Attributes:
        generation: Differs with each load. `successor` is that of a load in progress.
        source: The prepared folder that was loaded, made at `made_at` from a log that ends before `end_time`.
        latest: The time of the latest event.
        audience: The profile's columns that group users.
        columns: The log's own columns. `time_example` shows how it writes a time.
        offers: How many batches of stock and price changes there are.
    """

    format: int = FORMAT
    layout: str
    generation: str
    successor: str | None = None
    source: str
    made_at: int
    end_time: int
    latest: int
    audience: list[str]
    columns: list[str]
    time_example: str | None
    offers: int = 0

    def change(self) -> dict[bytes, bytes]:
        return {HEADER: to_json(self)}


def _parse(value: bytes | None) -> Header | None:
    if value is None:
        return None
    fields = from_json(value)
    if fields["format"] != FORMAT:
        raise UserError(f"The store has format {fields['format']} and this tfrec reads {FORMAT}. Use another store.")
    return Header(**fields)


def read_header(reader: Reader, table: Table = "state") -> Header | None:
    return _parse(reader.get(table, [HEADER])[0])


def read_checked(reader: Reader, layout: str, keys: Sequence[bytes] = ()) -> tuple[Header, list[bytes | None]]:
    """Values of the state, with the header that describes them."""
    *values, stored = reader.get("state", [*keys, HEADER])
    if (header := _parse(stored)) is None:
        raise StoreDown(f"The store is empty. {_ADVICE}")
    if header.layout != layout:
        raise StoreDown(f"The store was loaded from a run with other statistics, tasks or profiles. {_ADVICE}")
    return header, values

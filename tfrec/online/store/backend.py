"""All that the feature store asks of a database: a few tables of bytes, and transactions."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Literal, Protocol, TypeVar

from tfrec.errors import UserError

# state:   what requests read. A load builds its successor in `draft`.
# journal: the recorded events. `changed` lists those that arrived during a load.
# people:  live profile changes and deletions. Like the journal, they outlast a load.
Table = Literal["state", "draft", "journal", "changed", "people"]
Changes = Mapping[bytes, bytes | None]
Result = TypeVar("Result")


class StoreDown(UserError):
    """The store is unreachable, too slow, not loaded, or loaded for another model."""


class Reader(Protocol):
    def get(self, table: Table, keys: Sequence[bytes]) -> list[bytes | None]:
        """The values at one moment."""

    def scan(self, table: Table, prefix: bytes = b"") -> Iterator[dict[bytes, bytes]]:
        """Pieces of the table. Every key that is there throughout comes at least once."""


class Transaction(Reader, Protocol):
    """Reads need not see the transaction's own writes."""

    def put(self, table: Table, changes: Changes) -> None:
        """None deletes a key."""

    def clear(self, table: Table) -> None: ...

    def promote(self) -> None:
        """Makes the draft the state, and leaves the draft empty."""


class Backend(Reader, Protocol):
    place: str

    def loading(self) -> AbstractContextManager[object]:
        """Surrounds a load. Where it does not make loads take turns, the one that began last wins."""

    def write(self, work: Callable[[Transaction], Result]) -> Result:
        """Runs `work` as if no other writer existed, and keeps all of it or none. It may be run more than once."""

    def close(self) -> None: ...

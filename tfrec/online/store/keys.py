"""The state's keys: a hash of the owner's raw ID, then a tag. One owner's values are thus stored side by side."""

from collections.abc import Iterable
from hashlib import blake2b

import numpy as np

# The lower tags are those of the pages of statistics.
HISTORY, PROFILE = 254, 255
HEADER = b"header"
_KEY = np.dtype([("owner", ">u8"), ("tag", "u1")])
_NONE = bytes(8)


def digest(part: str, value: str | None) -> bytes:
    """Eight bytes, all zero for a guest, an empty query or a missing attribute."""
    text = (value or "").encode(errors="replace")
    if part == "query":
        text = text.strip().lower()  # On bytes these touch only ASCII, like `tfrec.data.log.query_key`.
    return blake2b(part.encode() + b"\0" + text, digest_size=8).digest() if text else _NONE


def hashes(part: str, values: Iterable[str | None]) -> np.ndarray:
    values = list(values)
    distinct = {value: digest(part, value) for value in set(values)}
    return np.frombuffer(b"".join(map(distinct.__getitem__, values)), ">u8").astype(np.uint64)


def state_keys(owners: np.ndarray, tag: int) -> list[bytes]:
    keys = np.empty(len(owners), _KEY)
    keys["owner"], keys["tag"] = owners, tag
    return keys.view(f"V{_KEY.itemsize}").tolist()


def user_key(user: bytes, tag: int) -> bytes:
    """`user` is a digest."""
    return user + bytes([tag])


def offers_key(number: int) -> bytes:
    return b"offers/%012d" % number

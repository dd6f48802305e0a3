"""What the embedded server accepts before it refuses."""

import os
from dataclasses import dataclass


@dataclass(frozen=True)
class Limits:
    """Limits on k, candidates and query length are in the export's graph, so they hold on any server."""

    message_bytes: int = 4 * 2**20
    batch: int = 256
    workers: int = os.cpu_count() or 1
    queue: int = 64
    wait_seconds: float = 10.0

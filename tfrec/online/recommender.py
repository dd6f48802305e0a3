"""A run, live: record what happens, and recommend from it. `docs/live.md` is the manual."""

import logging
import threading
import uuid
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from grpc import StatusCode

from tfrec.data.run_folder import Run
from tfrec.errors import UserError
from tfrec.online.following import CurrentStore, poll
from tfrec.online.requests import as_text, recommend_inputs, scene_values
from tfrec.online.results import Recommendations
from tfrec.online.status import ServingError
from tfrec.online.store import FeatureStore, StoreDown
from tfrec.online.store.cells import Rows
from tfrec.online.store.reports import shown_rows
from tfrec.quiet import import_tensorflow

if TYPE_CHECKING:
    from tfrec.online.client import Client
    from tfrec.online.models import Models

logger = logging.getLogger(__name__)

_ATTEMPTS = 3


@dataclass(frozen=True, kw_only=True)
class Response(Recommendations):
    """Record a click with this `request_id`. `from_snapshot` means that live state was not used, for `reason`."""

    request_id: str
    from_snapshot: bool = False
    reason: str | None = None


class Recommender:
    """Threads may share one, and processes may each have their own.

    Args:
        run: An exported run. No lock is held, and a new training or version is picked up.
        server: `host:port` or a `Client`, to call the model over gRPC. By default it is loaded at the first request.
        poll_seconds: How often to `refresh`. None leaves that to the caller.
        models: Versions that the caller keeps loaded, in place of `server`.
    """

    def __init__(
        self,
        run: Path | str,
        server: "str | Client | None" = None,
        *,
        poll_seconds: float | None = 1.0,
        models: "Models | None" = None,
    ) -> None:
        self._run = Path(run).resolve()
        self._current = CurrentStore(self._run)
        self._server, self._models, self._own = server, models, ExitStack()
        self._loading, self._reason = threading.Lock(), ""
        self._stop = poll(self.refresh, poll_seconds) if poll_seconds else lambda: None

    @property
    def store(self) -> FeatureStore:
        return self._current.store

    def record(self, event: Rows, event_id: str | None = None) -> int:
        """A dict with the events table's columns, or a list or frame of them. Returns how many were not repeats."""
        return self.store.record(event, event_id)

    def update_items(self, items: Rows) -> None:
        """The items table's ID column, with its price column, its availability column or both."""
        self.store.update_items(items)

    def update_users(self, users: Rows) -> None:
        """The users table's ID column, with any of its features."""
        self.store.update_users(users)

    def delete_users(self, users: str | Iterable[str]) -> None:
        self.store.delete_users(users)

    def recommend(
        self,
        user: str | int | None = "",
        query: str | None = "",
        k: int = 10,
        *,
        time: datetime | int | None = None,
        scene: Mapping[str, Any] | None = None,
        candidates: Sequence[str] | None = None,
        version: int | None = None,
        **options: Any,
    ) -> Response:
        """`options` are those of `Client.recommend`. `candidates` are for a run without retrieval."""
        store, user, query = self.store, as_text(user), as_text(query)
        if candidates is not None and "retrieval" in store.config.stages:
            raise UserError("`candidates` are for a run without retrieval. Use `exclude` or the filters.")
        scene = scene_values(scene or {}, store.config.events.features)
        inputs = recommend_inputs(user, query, k, time=time, scene=scene, **options)
        listed, reason = self._answer(
            store, inputs, None if candidates is None else [*map(as_text, candidates)], version
        )
        response = Response(**vars(listed), request_id=uuid.uuid4().hex, from_snapshot=bool(reason), reason=reason)
        if store.config.store.impressions and not reason:
            when = inputs.get("time", [None])[0]
            try:
                store.record(shown_rows(store.config, response.request_id, user, query, scene, when, response.item_ids))
            except (UserError, OSError) as error:
                reason = f"Impressions were not recorded. {error}"
        if (reason or "") != self._reason:
            self._reason = reason or ""
            logger.warning(reason or "The store is in use again.")
        return response

    def _answer(
        self, store: FeatureStore, inputs: dict[str, Any], candidates: list[str] | None, version: int | None
    ) -> tuple[Recommendations, str | None]:
        models, attempts = self._models or self._connect(), _ATTEMPTS
        from tfrec.online.live_request import LiveRequest

        while True:
            try:
                with models.pinned(version) as model:
                    request = LiveRequest(store, model, inputs)
                    try:
                        return request.live(candidates), None
                    except StoreDown as error:
                        return request.from_snapshot(candidates), str(error)
            except ServingError as error:
                # A server may swap versions between the calls. The request then starts again on the new one.
                attempts -= 1
                if error.code is not StatusCode.NOT_FOUND or version is not None or not attempts:
                    raise

    def _connect(self) -> "Models":
        """TensorFlow takes seconds to import, which a process that only records is spared."""
        with self._loading:
            if self._models is None:
                import_tensorflow()
                from tfrec.online.client import Client
                from tfrec.online.models import LocalModels, RemoteModels

                config = self.store.config
                base = Run(self._run).serving_base(config)
                server = self._server
                if isinstance(server, str):
                    server = self._own.enter_context(Client(server, config.name))
                if server:
                    self._models = RemoteModels(server, base)
                else:
                    self._models = self._own.enter_context(closing(LocalModels(base, config.name)))
            return self._models

    def refresh(self) -> None:
        """Takes up a new training of the run, and new versions of the model."""
        try:
            self._current.refresh()
        finally:
            with self._loading:
                if self._models:
                    self._models.refresh()

    def close(self) -> None:
        self._stop()
        self._own.close()
        self.store.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

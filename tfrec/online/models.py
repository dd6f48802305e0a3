"""The model as a recommender sees it: one version at a time, in this process or behind gRPC."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import tensorflow as tf
from tensorflow_serving.apis.model_pb2 import ModelSpec

from tfrec.errors import UserError
from tfrec.export.session import LoadedModel, brief
from tfrec.export.tensors import Inputs, Tensors
from tfrec.features.schema import Schema
from tfrec.online.client import Client
from tfrec.online.manager import VersionManager
from tfrec.online.service import Service
from tfrec.online.status import ServingError
from tfrec.online.store.header import layout_of

LIVE_SIGNATURES = ("retrieve_live", "rank_live")


@dataclass(frozen=True)
class Model:
    """`layout` is that of the state which it was trained on, if its folder is at hand to say."""

    version: int
    inputs: Mapping[str, Inputs]
    layout: str | None
    run: Callable[[str, Mapping[str, Any]], Tensors]


class Models(Protocol):
    def pinned(self, version: int | None) -> AbstractContextManager[Model]:
        """That version, or the newest."""

    def refresh(self) -> None:
        """Looks for a newer version."""


class _Layouts:
    """Remembers the last answer, since a version in service may have been removed from disk."""

    def __init__(self) -> None:
        self._last: tuple[Path | None, str | None] = None, None

    def of(self, version_dir: Path) -> str | None:
        if (last := self._last)[0] != version_dir:
            try:
                schema = Schema.of_version(version_dir)
            except FileNotFoundError:
                return None
            last = self._last = version_dir, layout_of(schema)
        return last[1]


class LocalModels:
    def __init__(self, base: Path, name: str) -> None:
        # The other signatures would each take time to prepare, and may never be called.
        self._manager, self._layouts = VersionManager(base, name, warm=LIVE_SIGNATURES), _Layouts()
        self._manager.start()

    @contextmanager
    def pinned(self, version: int | None) -> Iterator[Model]:
        with self._manager.borrow(self._manager.name, version) as (number, model):
            yield Model(number, model.inputs, self._layouts.of(model.version_dir), partial(self._run, model))

    def _run(self, model: LoadedModel, signature: str, inputs: Mapping[str, Any]) -> Tensors:
        try:
            return model.run(signature, inputs)
        except tf.errors.InvalidArgumentError as error:
            raise UserError(brief(error)) from None

    def refresh(self) -> None:
        self._manager.refresh()

    def close(self) -> None:
        self._manager.close()


class ServedModels:
    """The embedded server's own versions, under its limits."""

    def __init__(self, service: Service, name: str) -> None:
        self._layouts = _Layouts()
        self._service, self._name = service, name

    @contextmanager
    def pinned(self, version: int | None) -> Iterator[Model]:
        spec = ModelSpec(name=self._name, version=None if version is None else {"value": version})
        with self._service.borrow(spec) as (number, model):
            yield Model(number, model.inputs, self._layouts.of(model.version_dir), partial(self._run, model))

    def _run(self, model: LoadedModel, signature: str, inputs: Mapping[str, Any]) -> Tensors:
        return self._service.run(model, signature, model.inputs[signature].complete(inputs))

    def refresh(self) -> None:
        """The server does that itself."""


class RemoteModels:
    """`base` is where the run publishes the versions that the server reads."""

    def __init__(self, client: Client, base: Path) -> None:
        self._layouts = _Layouts()
        self._client, self._base = client, base
        self._newest: tuple[int, Mapping[str, Inputs]] | None = None

    def refresh(self) -> None:
        self._newest = None

    @contextmanager
    def pinned(self, version: int | None) -> Iterator[Model]:
        if version is None:
            self._newest = described = self._newest or self._client.describe()
        else:
            described = self._client.describe(version)
        number, inputs = described
        layout = self._layouts.of(self._base / str(number))
        try:
            yield Model(number, inputs, layout, partial(self._client.predict, version=number))
        except ServingError:
            self.refresh()  # It may have been unloaded.
            raise

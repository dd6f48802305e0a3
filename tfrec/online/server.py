"""The embedded server: a stand-in for TensorFlow Serving in development and on small sites."""

import asyncio
import logging
import socket
import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Self

import grpc
from aiohttp import web
from grpc_health.v1.health import HealthServicer
from grpc_health.v1.health_pb2 import HealthCheckResponse
from grpc_health.v1.health_pb2_grpc import add_HealthServicer_to_server
from tensorflow_serving.apis.model_service_pb2_grpc import add_ModelServiceServicer_to_server
from tensorflow_serving.apis.prediction_service_pb2_grpc import add_PredictionServiceServicer_to_server

from tfrec.errors import UserError
from tfrec.online.grpc_api import GrpcApi
from tfrec.online.limits import Limits
from tfrec.online.live_api import LiveApi
from tfrec.online.manager import VersionManager
from tfrec.online.models import ServedModels
from tfrec.online.recommender import Recommender
from tfrec.online.rest_api import RestApi
from tfrec.online.service import Service

logger = logging.getLogger(__name__)

_HEALTH_NAMES = ("", "tensorflow.serving.PredictionService", "tensorflow.serving.ModelService")
_SPARE_THREADS = 16  # For refusals, status and health while the queue is full.
_GRACE_SECONDS = 15.0


class Server:
    """Serves one model while its `with` block lasts, and lets requests in progress finish when it ends.

    Args:
        base_path: The folder of numbered versions. It is read again every `poll_seconds`.
        port: The gRPC port. 0 picks a free one, which `.port` then holds.
        rest_port: The same for REST and metrics. None leaves them off.
        pinned: Serve these versions, and not the `newest` ones.
        run: Also offer this run's recommender and page on the REST port, under these further `host_names`.
    """

    def __init__(
        self,
        base_path: Path,
        name: str,
        port: int = 0,
        rest_port: int | None = None,
        host: str = "127.0.0.1",
        *,
        pinned: Sequence[int] = (),
        newest: int = 1,
        limits: Limits | None = None,
        poll_seconds: float = 1.0,
        run: Path | None = None,
        host_names: Sequence[str] = (),
    ) -> None:
        self._run, self._host_names = run, host_names
        self.name = name
        self.port = port
        self.rest_port = rest_port
        self.host = host
        self._poll_seconds = poll_seconds
        self._manager = VersionManager(base_path, name, pinned, newest)
        self._service = Service(self._manager, limits or Limits())
        self._threads = self._service.limits.workers + self._service.limits.queue + _SPARE_THREADS
        self._running = ExitStack()

    @property
    def address(self) -> str:
        """What a gRPC client connects to."""
        return self._host_and(self.port)

    @property
    def rest_url(self) -> str | None:
        return None if self.rest_port is None else f"http://{self._host_and(self.rest_port)}/v1/models/{self.name}"

    @property
    def page_url(self) -> str | None:
        return f"http://{self._host_and(self.rest_port)}/" if self._run and self.rest_port is not None else None

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            for port in (self.port, self.rest_port):
                if port:
                    self._listen(port).close()  # Says why a port is unusable, and before the slow load.
            stack.callback(self._manager.close)
            self._manager.start()
            stack.enter_context(self._polling())
            if self.rest_port is not None:
                models = ServedModels(self._service, self.name)
                live = Recommender(self._run, poll_seconds=self._poll_seconds, models=models) if self._run else None
                stack.enter_context(self._serving_rest(self.rest_port, live and stack.enter_context(live)))
            stack.enter_context(self._serving_grpc())
            self._running = stack.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._running.close()

    @contextmanager
    def _polling(self) -> Iterator[None]:
        stop = threading.Event()

        def poll() -> None:
            while not stop.wait(self._poll_seconds):
                try:
                    self._manager.refresh()
                except OSError as error:
                    logger.warning("Cannot look for new versions: %s", error)

        thread = threading.Thread(target=poll, name="tfrec-versions", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()

    @contextmanager
    def _serving_grpc(self) -> Iterator[None]:
        options = {
            "grpc.max_receive_message_length": self._service.limits.message_bytes,
            "grpc.so_reuseport": 0,  # Or a second server would silently share the port.
        }
        with ThreadPoolExecutor(self._threads, "tfrec-grpc") as executor:
            server = grpc.server(executor, options=list(options.items()), maximum_concurrent_rpcs=self._threads)
            api, health = GrpcApi(self._service), HealthServicer()
            add_PredictionServiceServicer_to_server(api, server)
            add_ModelServiceServicer_to_server(api, server)
            add_HealthServicer_to_server(health, server)
            for name in _HEALTH_NAMES:
                health.set(name, HealthCheckResponse.SERVING)
            try:
                self.port = server.add_insecure_port(self.address)
            except RuntimeError as error:
                raise UserError(f"Cannot listen for gRPC on {self.address}. Choose another port.") from error
            server.start()
            try:
                yield
            finally:
                health.enter_graceful_shutdown()
                server.stop(_GRACE_SECONDS).wait()

    @contextmanager
    def _serving_rest(self, port: int, recommender: Recommender | None) -> Iterator[None]:
        with self._listen(port) as listener, ThreadPoolExecutor(self._threads, "tfrec-rest") as executor:
            self.rest_port = listener.getsockname()[1]
            application = RestApi(self._service, executor).application()
            if recommender:
                LiveApi(recommender, self._service, executor, self._host_names).add_to(application)
            loop = asyncio.new_event_loop()
            thread = threading.Thread(target=loop.run_forever, name="tfrec-http", daemon=True)

            async def start() -> web.AppRunner:
                runner = web.AppRunner(application, access_log=None, shutdown_timeout=_GRACE_SECONDS)
                await runner.setup()
                await web.SockSite(runner, listener).start()
                return runner

            thread.start()
            runner = asyncio.run_coroutine_threadsafe(start(), loop).result()
            try:
                yield
            finally:
                asyncio.run_coroutine_threadsafe(runner.cleanup(), loop).result()
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()

    def _listen(self, port: int) -> socket.socket:
        try:
            return socket.create_server(
                (self.host, port), family=socket.AF_INET6 if ":" in self.host else socket.AF_INET
            )
        except OSError as error:
            raise UserError(f"Cannot listen on {self._host_and(port)}: {error.strerror}.") from error

    def _host_and(self, port: int) -> str:
        return f"[{self.host}]:{port}" if ":" in self.host else f"{self.host}:{port}"

"""Prometheus metrics under TensorFlow Serving's names, so that one dashboard fits both servers."""

from grpc import StatusCode
from prometheus_client import CollectorRegistry, Gauge, Histogram, ProcessCollector, generate_latest

METRICS_PATH = "/monitoring/prometheus/metrics"
_MICROSECONDS = [100 * 2**power for power in range(18)]


class Metrics:
    """Labelled with the served model's name only, so requests cannot create series."""

    def __init__(self, model_name: str) -> None:
        self._model_name = model_name
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        # A Counter would add `_total` to the name.
        self._count = Gauge(
            ":tensorflow:serving:request_count", "Predict requests.", ["model_name", "status"], registry=registry
        )
        self._request_latency = Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds that a successful request took.",
            ["model_name", "API", "entrypoint"],
            buckets=_MICROSECONDS,
            registry=registry,
        )
        self._runtime_latency = Histogram(
            ":tensorflow:serving:runtime_latency",
            "Microseconds in the graph.",
            ["model_name", "API"],
            buckets=_MICROSECONDS,
            registry=registry,
        ).labels(model_name, "Predict")

    def record_request(self, entrypoint: str, code: StatusCode, seconds: float) -> None:
        self._count.labels(self._model_name, code.name).inc()
        if code is StatusCode.OK:
            self._request_latency.labels(self._model_name, "Predict", entrypoint).observe(seconds * 1e6)

    def record_run(self, seconds: float) -> None:
        self._runtime_latency.observe(seconds * 1e6)

    def render(self) -> bytes:
        return generate_latest(self._registry)

"""Fills the report's templates."""

import math
from functools import cache
from typing import Any

from jinja2 import ChainableUndefined, Environment, PackageLoader

from tfrec import __version__
from tfrec.pipeline.report import charts, gates, verdict, wording


def _known(value: Any) -> Any:
    """Drops keys that are null or not finite, so that absence is the only case for the sections to handle."""
    if isinstance(value, dict):
        return {key: known for key, each in value.items() if (known := _known(each)) is not None}
    if isinstance(value, list | tuple):
        return [_known(each) for each in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader("tfrec.pipeline.report"),
        autoescape=True,
        undefined=ChainableUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"number": wording.number, "percent": wording.percent, "label": wording.label}
    templates.globals |= {
        "version": __version__,
        "STAGES": wording.STAGES,
        "charts": charts,
        "gate_findings": gates.findings,
        "log_loss_saved": verdict.log_loss_saved,
    }
    return templates


def render_report(measured: dict[str, Any]) -> str:
    """The page for the contents of a run's metrics.json. It needs no network and no scripts."""
    measured = _known(measured)
    return _templates().get_template("report.html").render(measured, verdict=verdict.judge(measured))

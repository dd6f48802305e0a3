"""From a shop's or a feed's own log to a served search-and-recommendation funnel."""

import importlib
import os
from typing import TYPE_CHECKING, Any

# TensorFlow reads these once, at import: TFRS needs Keras 2, and the start-up log is noise.
os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("GRPC_VERBOSITY", "ERROR")

__version__ = "0.1.0"

if TYPE_CHECKING:
    from tfrec.errors import UserError as UserError
    from tfrec.models.loading import load_model as load_model
    from tfrec.models.mgdspr import MGDSPR as MGDSPR
    from tfrec.models.mmoe import MMoE as MMoE
    from tfrec.models.shared_bottom import SharedBottom as SharedBottom
    from tfrec.models.three_tower import ThreeTower as ThreeTower
    from tfrec.online.client import Client as Client
    from tfrec.online.recommender import Recommender as Recommender
    from tfrec.pipeline.keras_data import Data as Data
    from tfrec.pipeline.tuning.fusion_hypermodel import FusionHyperModel as FusionHyperModel
    from tfrec.pipeline.tuning.methods import BayesianOptimization as BayesianOptimization
    from tfrec.pipeline.tuning.methods import Hyperband as Hyperband
    from tfrec.pipeline.tuning.methods import RandomSearch as RandomSearch
    from tfrec.pipeline.tuning.stage_hypermodels import PrerankerHyperModel as PrerankerHyperModel
    from tfrec.pipeline.tuning.stage_hypermodels import RankerHyperModel as RankerHyperModel
    from tfrec.pipeline.tuning.stage_hypermodels import RetrievalHyperModel as RetrievalHyperModel

# Each is imported on first use, so that commands without TensorFlow start at once.
_HOMES = {
    "Data": "pipeline.keras_data",
    "MGDSPR": "models.mgdspr",
    "ThreeTower": "models.three_tower",
    "MMoE": "models.mmoe",
    "SharedBottom": "models.shared_bottom",
    "load_model": "models.loading",
    "PrerankerHyperModel": "pipeline.tuning.stage_hypermodels",
    "RankerHyperModel": "pipeline.tuning.stage_hypermodels",
    "RetrievalHyperModel": "pipeline.tuning.stage_hypermodels",
    "BayesianOptimization": "pipeline.tuning.methods",
    "Hyperband": "pipeline.tuning.methods",
    "RandomSearch": "pipeline.tuning.methods",
    "FusionHyperModel": "pipeline.tuning.fusion_hypermodel",
    "Recommender": "online.recommender",
    "Client": "online.client",
    "UserError": "errors",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'tfrec' has no attribute {name!r}")
    if name != "UserError":
        importlib.import_module("tfrec.quiet").import_tensorflow()
    return getattr(importlib.import_module(f"tfrec.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})

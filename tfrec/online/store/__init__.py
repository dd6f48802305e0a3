"""Live state: statistics, histories, profiles and offers, as events arrive. No TensorFlow."""

from tfrec.online.store.backend import StoreDown
from tfrec.online.store.feature_store import FeatureStore

__all__ = ["FeatureStore", "StoreDown"]

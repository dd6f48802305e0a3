"""A simulated shop whose labels are drawn from known probabilities.

Its parameters are frozen: changing one to suit a model would void every figure measured on it.
"""

from tfrec.data.shop.simulate import Shop, simulate_shop
from tfrec.data.shop.vocabulary import EXAMPLE_QUERIES

__all__ = ["EXAMPLE_QUERIES", "Shop", "simulate_shop"]

"""DeepCTR's MMoE in the shape of the shared work. Import DeepCTR only through this file."""

import sys
from collections.abc import Sequence
from types import ModuleType

import tensorflow as tf
from work import EMBEDDING_SIZE, EXPERTS, NUMBERS, TASKS, TOWER_SIZES, MmoeWork

# Importing DeepCTR starts an online check for updates, which has no switch. That check is all this module holds.
_without_update_check = ModuleType("deepctr.utils")
_without_update_check.check_version = lambda version: None
sys.modules["deepctr.utils"] = _without_update_check

import deepctr.inputs  # noqa: E402
import deepctr.layers.core  # noqa: E402
from deepctr.feature_column import DenseFeat, SparseFeat  # noqa: E402
from deepctr.models import MMOE  # noqa: E402


def patch_out_penalty() -> None:
    """DeepCTR attaches a penalty even at strength 0, and its gradient touches every row of every table."""
    deepctr.inputs.l2 = deepctr.layers.core.l2 = lambda strength: None


def deepctr_mmoe(work: MmoeWork, expert_sizes: Sequence[int]) -> tf.keras.Model:
    columns = [SparseFeat(name, size, EMBEDDING_SIZE) for name, size in work.tables().items()]
    return MMOE(
        [*columns, DenseFeat("numbers", NUMBERS)],
        num_experts=EXPERTS,
        expert_dnn_hidden_units=tuple(expert_sizes),
        tower_dnn_hidden_units=TOWER_SIZES,
        l2_reg_embedding=0,
        task_types=["binary"] * len(TASKS),
        task_names=TASKS,
    )

"""Settings of the three models, and of how their scores are combined."""

from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from tfrec.config.base import Settings

Granularity = Literal["characters", "pairs", "words", "sequence", "history", "mix"]
Branch = Literal["realtime", "short_term", "long_term"]
Formula = Literal[
    "weighted_sum", "click_weighted", "power_product", "price_power_product", "weighted_power_product", "rank_sum"
]


class Training(Settings):
    """Adam on dense weights and Adagrad on embedding rows, stopped when validation no longer improves."""

    epochs: PositiveFloat = 10
    batch_size: PositiveInt = 1024
    patience: PositiveInt = 2
    optimizer: Literal["adam", "adagrad"] = "adam"
    learning_rate: PositiveFloat = 0.002
    table_learning_rate: PositiveFloat = 0.05
    table_accumulator: PositiveFloat = 1e-6
    weight_decay: NonNegativeFloat = 0.0
    clip_norm: PositiveFloat | None = None
    average_weights: bool = True
    bfloat16: bool = True


class Windows(Settings):
    """The three behaviour windows. `anchor` is what their spans count back from."""

    anchor: Literal["last_action", "request"] = "last_action"
    realtime_minutes: PositiveFloat = 30
    short_term_days: PositiveFloat = 10
    long_term_days: PositiveFloat | None = None
    realtime_length: PositiveInt = 5
    short_term_length: PositiveInt = 10
    long_term_length: PositiveInt = 15

    @property
    def length(self) -> int:
        return self.realtime_length + self.short_term_length + self.long_term_length


PAPER: dict[str, Any] = {
    "dim": 128,
    "width": 128,
    "heads": 8,
    "dropout": 0.2,
    "cosine": False,
    "simple_paths": False,
    "item_tower": "paper",
    "long_term_form": "per_attribute",
    "temperature": 2.0,
    "hard_negatives": 684,
    "negatives": 4096,
    "pseudo_queries": 0,
    "min_count": 1,
    "batch_size": 256,
    "optimizer": "adagrad",
    "learning_rate": 0.1,
    "table_learning_rate": 0.1,
    "table_accumulator": 1e-4,
    "clip_norm": 3.0,
    "average_weights": False,
    "windows": {
        "anchor": "request",
        "long_term_days": 30,
        "realtime_length": 50,
        "short_term_length": 100,
        "long_term_length": 100,
    },
}


class Retrieval(Training):
    """MGDSPR and its index. `preset: paper` changes the defaults to the paper's; keys given beside it still win."""

    preset: Literal["default", "paper"] = "default"
    candidates: int = Field(1000, ge=1, le=1000)
    index: Literal["auto", "exact", "partitioned", "scann"] = "auto"
    index_recall: float = Field(0.95, gt=0, le=1)
    word_weight: NonNegativeFloat | None = None

    dim: PositiveInt = 128
    term_scale: PositiveFloat = 0.08
    width: PositiveInt = 32
    heads: PositiveInt = 2
    dropout: float = Field(0.2, ge=0, lt=1)
    granularities: list[Granularity] = Field(
        ["characters", "pairs", "words", "sequence", "history", "mix"], min_length=1
    )
    branches: list[Branch] = ["realtime", "short_term", "long_term"]
    zero_vector: bool = True
    long_term_form: Literal["per_attribute", "per_action"] = "per_action"
    windows: Windows = Windows()
    simple_paths: bool = True
    item_tower: Literal["default", "paper"] = "default"
    cosine: bool = True
    min_count: int = Field(3, ge=1, le=100)
    most_values: PositiveInt = 500_000

    temperature: PositiveFloat = 0.07
    negatives: NonNegativeInt = 2048
    hard_negatives: NonNegativeInt = 4
    log_q: bool = True
    pseudo_queries: NonNegativeFloat = 1.0

    @model_validator(mode="before")
    @classmethod
    def _apply_preset(cls, given: Any) -> Any:
        if isinstance(given, dict) and given.get("preset") == "paper":
            return PAPER | given | {"windows": PAPER["windows"] | dict(given.get("windows") or {})}
        return given

    @model_validator(mode="after")
    def _check_sizes(self) -> "Retrieval":
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        if self.granularities == ["mix"]:
            raise ValueError("`mix` is the sum of the other granularities, so list at least one more")
        return self


class Relevance(Settings):
    """Corrections that need no training: change them and export again."""

    filter: bool = True
    attributes: list[str] = []
    synonyms: list[list[str]] = []
    key_terms: list[str] = []
    ignored_terms: list[str] = []
    blocked_items: list[str] = []
    blocked_for: dict[str, list[str]] = {}
    exclude_seen: bool | None = None


class Preranker(Training):
    """The three-tower model, which passes `keep` candidates to the ranker."""

    keep: int = Field(100, ge=1, le=1000)
    embedding_dim: PositiveInt = 8
    tower: list[PositiveInt] = [64]
    width: PositiveInt = 32
    cross_tower: bool = True
    min_count: int = Field(10, ge=1, le=100)
    learning_rate: PositiveFloat = 0.005


class Ranker(Training):
    """MMoE, or one shared bottom with the experts' layer sizes."""

    model: Literal["mmoe", "shared_bottom"] = "mmoe"
    embedding_dim: PositiveInt = 8
    min_count: int = Field(10, ge=1, le=100)
    embedding_l2: NonNegativeFloat = 1e-4
    weight_decay: NonNegativeFloat = 0.15
    cross_rank: NonNegativeInt = 32
    bins: PositiveInt = 24
    number_dim: PositiveInt = 4
    experts: PositiveInt = 4
    expert: list[PositiveInt] = Field([128, 64], min_length=1)
    tower: list[PositiveInt] = [32]
    dropout: float = Field(0.0, ge=0, lt=1)
    gate_temperature: PositiveFloat = 1.0
    gate_dropout: float = Field(0.1, ge=0, lt=1)
    requests: PositiveInt = 12_000


class Sampling(Settings):
    keep_negatives: float = Field(1.0, gt=0, le=1)


class Fusion(Settings):
    """How probabilities become one score. With `weights` given, a task that is left out weighs 0."""

    formula: Formula = "weighted_sum"
    weights: dict[str, float] = {}
    exponents: dict[str, float] = {}
    offsets: dict[str, NonNegativeFloat] = {}
    price_exponent: float = 1.0
    relevance_exponent: NonNegativeFloat = 1.0

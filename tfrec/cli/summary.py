"""Tables on the terminal, and a run's main figures as such."""

from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

_LISTS = ("popularity", "bm25", "vectors", "retrieval", "preranker", "ranker")
_TASK_COLUMNS = {
    "AUC": "auc",
    "GAUC": "gauc",
    "Log loss": "log_loss",
    "Predicted / observed": "predicted_over_observed",
}


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Every cell is plain text, whatever markup or control characters it holds."""

    def text(value: Any) -> Text:
        shown = "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
        return Text("".join(character if character.isprintable() else " " for character in shown))

    table = Table(title=text(title), title_justify="left", box=None, header_style="bold", title_style="bold")
    for name in header:
        table.add_column(text(name), overflow="fold")
    for row in rows:
        table.add_row(*map(text, row))
    Console().print("", table)


def print_summary(measured: dict[str, Any]) -> None:
    if tasks := measured.get("tasks"):
        rows = [(name, *(each[key] for key in _TASK_COLUMNS.values())) for name, each in tasks.items()]
        print_table(f"Shown rows of the {measured['split']} split", ["Task", *_TASK_COLUMNS], rows)
    if funnel := measured.get("funnel"):
        live, keys = funnel["live"], ("ndcg@10", "recall@10", "recall@100")
        rows = [(name, *(live[name].get(key, {}).get("mean") for key in keys)) for name in _LISTS if name in live]
        print_table(
            f"{funnel['requests']:,} {measured['split']} requests", ["List", "NDCG@10", "Recall@10", "Recall@100"], rows
        )

"""Columns that give a label away: they are filled in after the user acted, so serving never has them."""

import polars as pl

_SAMPLE_ROWS = 200_000
_FEWEST_ROWS = 20
_SUSPECT_AUC = 0.97
_SUSPECT_SHARE = 0.98


def find_leak(column: pl.Series, labels: dict[str, pl.Series]) -> str | None:
    """Why the column looks like an outcome, if it does. Labels are 0/1 or Boolean."""
    step = len(column) // _SAMPLE_ROWS + 1
    column = column.gather_every(step)
    filled = (column.fill_null(0) != 0) if column.dtype.is_numeric() else column.fill_null("0") != "0"
    for task, whole_label in labels.items():
        label = whole_label.gather_every(step).cast(pl.Boolean)
        positives = int(label.sum())
        if min(positives, len(label) - positives) < _FEWEST_ROWS / 4:
            continue
        hits = int((filled & label).sum())
        # A rare value among mostly positive rows proves nothing.
        if hits >= max(_FEWEST_ROWS, _SUSPECT_SHARE * int(filled.sum())) and positives < 0.8 * len(label):
            return f"it is blank or 0 unless {task} is positive"
        if len(label) >= 2 * _FEWEST_ROWS and (auc := _auc_alone(column, label)) >= _SUSPECT_AUC:
            return f"it predicts {task} on its own (AUC {auc:.2f})"
    return None


def _auc_alone(column: pl.Series, label: pl.Series) -> float:
    rows = pl.DataFrame({"value": column, "label": label}).with_row_index("row")
    if column.dtype.is_numeric():
        auc = _auc(column.fill_null(float("-inf")), label)
        return max(auc, 1 - auc)
    # A category's rate is learnt on one half and scored on the other, or any ID would look perfect.
    in_first_half = pl.col("row").hash(0) % 2 == 0
    rates = rows.filter(in_first_half).group_by("value").agg(rate=pl.col("label").mean())
    scored = rows.filter(~in_first_half).join(rates, on="value", how="left", nulls_equal=True)
    return _auc(scored["rate"].fill_null(label.mean()), scored["label"])


def _auc(score: pl.Series, label: pl.Series) -> float:
    positives = int(label.sum())
    pairs = positives * (len(label) - positives)
    return (float(score.rank().filter(label).sum()) - positives * (positives + 1) / 2) / pairs if pairs else 0.5

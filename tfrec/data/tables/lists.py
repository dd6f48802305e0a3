"""Logs with one row per search, which list the shown and the clicked IDs."""

from dataclasses import replace

import polars as pl

from tfrec.config import Config
from tfrec.config.tables import LIST_POSITION, LIST_ROW
from tfrec.data.tables.entities import detail_columns
from tfrec.data.tables.raw import RawTable
from tfrec.data.tables.values import NO_ID, map_elements, reject, to_category, to_id, to_list
from tfrec.data.tables.wording import count_of


def unfold_lists(table: RawTable, item: str, config: Config) -> RawTable:
    """One row per shown item. Lists of IDs become 0/1 labels, and lists in step with the shown one are dealt out."""
    events = config.events
    separator = events.tag_separator

    def ids_in(table: RawTable, column: str) -> pl.Series:
        return table.convert(column, lambda cells: map_elements(to_list(cells, separator), to_id))

    shown = ids_in(table, item)
    empty = shown.list.len() == 0
    table, shown = table.drop(empty, "that show no item"), shown.filter(~empty)
    lengths = shown.list.len()

    def in_step(cells: pl.Series) -> pl.Series:
        lists = to_list(cells, separator)
        reject(lists.list.len() != lengths, f"does not have one value for each ID in {item!r}.")
        return pl.select(pl.coalesce(lists, pl.lit(None, lists.dtype.inner).repeat_by(lengths))).to_series()  # type: ignore[attr-defined]

    by_id, dealt = {}, list(events.candidate_features)
    if config.items.path is None:
        dealt += detail_columns(config.items, "items")
    if events.position in table.frame.columns:
        dealt.append(str(events.position))
    for task in config.tasks.values():
        plain = task.equals is None and task.at_least is None and task.column != task.known_at
        if plain and not _are_flags(to_list(table.frame[task.column], separator), lengths):
            by_id[task.column] = ids_in(table, task.column)
        else:
            dealt.append(task.column)
        dealt += [task.known_at] if task.known_at else []

    lists = {item: shown, LIST_POSITION: pl.select(pl.int_ranges(1, lengths + 1)).to_series()}
    lists |= {column: table.convert(column, in_step) for column in dealt}
    rows = pl.int_range(1, len(shown) + 1, eager=True)
    frame = table.frame.with_columns(**lists, **{LIST_ROW: rows}, **dict.fromkeys(by_id, False)).explode(list(lists))
    pairs = frame.select(row=LIST_ROW, item=item)
    for column, ids in by_id.items():
        chosen = pl.DataFrame({"row": rows, "item": ids}).explode("item").unique()
        if unseen := chosen.join(pairs, on=["row", "item"], how="anti").height:
            table.notes.append(f"Ignored {count_of(unseen, 'ID')} in {column!r} that the row's {item!r} does not list.")
        marked = pairs.join(chosen.with_columns(hit=1), on=["row", "item"], how="left", maintain_order="left")
        frame = frame.with_columns(marked["hit"].fill_null(0).cast(pl.Int8).alias(column))
    return replace(table, frame=frame)


def _are_flags(lists: pl.Series, lengths: pl.Series) -> bool:
    """Whether the lists hold a 0 or 1 for each shown item, and not IDs."""
    if not lists.list.len().eq_missing(lengths).all() or lists.dtype.inner.is_nested():  # type: ignore[attr-defined]
        return False
    return to_category(lists.explode(), NO_ID).str.to_lowercase().is_in(["0", "1", "true", "false"]).all()

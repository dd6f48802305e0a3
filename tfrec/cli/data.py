"""`tfrec init` and `tfrec check`: the commands that need data and no TensorFlow."""

from pathlib import Path
from typing import Annotated

import typer

from tfrec.errors import UserError


def init(
    events: Annotated[Path, typer.Argument(help="The log: a file, a folder or a glob.")],
    out: Annotated[Path, typer.Option(help="Where to write the config.")],
    items: Annotated[Path | None, typer.Option(help="The catalogue.")] = None,
    users: Annotated[Path | None, typer.Option(help="User profiles.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace the config if it exists.")] = False,
) -> None:
    """Write a commented config from the files' columns."""
    from tfrec.cli.files import writing
    from tfrec.config import load_config
    from tfrec.data.tables import read_tables
    from tfrec.data.tables.advice.guess import guess_config

    if out.suffix not in (".yaml", ".yml") and out.exists():
        raise UserError(f"{out} exists and is not a config. Give --out a name like config.yaml.")
    if out.exists() and not force:
        raise UserError(f"{out} exists. Add --force to replace it.")
    draft = guess_config(events, items, users, out.parent)
    try:
        with writing(out) as file:
            file.write_text(draft.to_yaml(), encoding="utf-8")
    except OSError as error:
        raise UserError(f"Cannot write {out}: {error.strerror}.") from None
    print(draft.to_yaml())
    _print_list("Notes", draft.notes)
    try:
        read_tables(load_config(out))
    except UserError as error:
        print(f"Wrote {out}, but it needs an edit before it can be used:\n  {error}")
    else:
        print(f"Wrote {out}. Look over the guesses, then run: tfrec check {out}")


def check(config: Annotated[Path, typer.Argument(help="The config file.")]) -> None:
    """Read and check the data, and print a summary."""
    from tfrec.cli.summary import print_table
    from tfrec.config import load_config
    from tfrec.data.tables import read_tables
    from tfrec.data.tables.advice.health import column_summary, find_warnings, split_summary
    from tfrec.data.tables.wording import count_of

    settings = load_config(config)
    tables = read_tables(settings)
    sizes = {"event": tables.events, "item": tables.items, "user": tables.users}
    print(", ".join(count_of(table.height, noun) for noun, table in sizes.items() if table is not None))
    for title, summary in {"Splits": split_summary(tables, settings), "Inputs": column_summary(tables)}.items():
        print_table(title, summary.columns, summary.rows())
    print()
    _print_list("Notes", tables.notes)
    warnings = find_warnings(tables, settings)
    _print_list("Warnings", warnings)
    print(f"The data can be trained on, with {count_of(len(warnings), 'warning')}.")


def _print_list(heading: str, sentences: list[str]) -> None:
    if sentences:
        print(f"{heading}:", *sentences, sep="\n  - ", end="\n\n")

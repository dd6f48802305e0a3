"""`tfrec recommend`: results for one request, or for a file of them."""

from pathlib import Path
from typing import Annotated

import typer

from tfrec.cli.runs import RunFolder
from tfrec.cli.startup import start_tensorflow
from tfrec.errors import UserError


def recommend(
    path: RunFolder,
    user: Annotated[str, typer.Option(help="A user ID. Default: a guest.")] = "",
    query: Annotated[str, typer.Option(help="Default: none, as in a feed.")] = "",
    k: Annotated[int, typer.Option("--k", "-k", min=1, max=100, help="How many results.")] = 10,
    users: Annotated[Path | None, typer.Option(help="A UTF-8 text file with a user ID on each line.")] = None,
    queries: Annotated[Path | None, typer.Option(help="The same with queries. Given both, lines are paired.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write to this .parquet or .csv file instead of printing.")] = None,
    explain: Annotated[bool, typer.Option("--explain", help="Show how each result got its place.")] = False,
    item: Annotated[str | None, typer.Option(help="With --explain: say where this item went.")] = None,
) -> None:
    """Print what the run's newest export recommends."""
    from tfrec.cli.files import write_table
    from tfrec.cli.summary import print_table
    from tfrec.data.run_folder import Run

    if (explain or item) and (users or queries or out):
        raise UserError("--explain works on one request, and prints it: leave out --users, --queries and --out.")
    if out and out.suffix not in (".parquet", ".csv"):
        raise UserError(f"--out must name a .parquet or .csv file, not {out}.")
    requests = _paired(_lines(users) if users else [user], _lines(queries) if queries else [query])
    with Run.open(path) as run:
        if "retrieval" not in run.config().stages:
            raise UserError(f"The run {path} has no retrieval stage, so it can only score rows. Use `tfrec predict`.")
        start_tensorflow()
        if explain or item:
            from tfrec.pipeline.explain import explain_request
            from tfrec.pipeline.loaded_run import LoadedRun

            table, fate = explain_request(LoadedRun(run), user, query, k, item)
            print_table(
                "Places are from 1; a task's part is what the score would lose without it", table.columns, table.rows()
            )
            typer.echo(fate or "")
            return
        from tfrec.pipeline.recommend import recommendations

        results = recommendations(run, requests, k)
    if out:
        write_table(results, out)
        return
    shown = results if len(requests) > 1 else results.drop("user_id", "query")
    print_table("Recommendations", shown.columns, shown.rows())


def _lines(file: Path) -> list[str]:
    try:
        lines = [line.strip() for line in file.read_text(encoding="utf-8-sig").rstrip().split("\n")]
    except UnicodeDecodeError:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8, with one entry on each line.") from None
    return lines


def _paired(users: list[str], queries: list[str]) -> list[tuple[str, str]]:
    count = max(len(users), len(queries))
    if {len(users), len(queries)} - {1, count}:
        raise UserError(f"--users has {len(users)} lines and --queries has {len(queries)}, so they cannot be paired.")
    return list(zip(users * (count // len(users)), queries * (count // len(queries)), strict=True))

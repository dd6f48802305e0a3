"""`tfrec demo`: the whole job on a simulated shop."""

import gc
from pathlib import Path
from typing import Annotated

import typer

from tfrec.cli import runs
from tfrec.errors import UserError

_MARKER = ".tfrec-demo"
_SHOWN = 5


def demo(
    out: Annotated[Path, typer.Option(help="Where the shop's files and the run go.")] = Path("tfrec-demo"),
    requests: Annotated[int, typer.Option(min=500, help="How many searches and feed views to simulate.")] = 8000,
) -> None:
    """Simulate a shop, run everything, serve it and show results fetched over gRPC."""
    import polars as pl

    from tfrec.cli.summary import print_table
    from tfrec.data.shop import simulate_shop

    if any(out.glob("*")) and not (out / _MARKER).exists():
        raise UserError(f"{out} already holds other files. Give a new folder with --out.")
    out.mkdir(parents=True, exist_ok=True)
    (out / _MARKER).touch()
    shop = simulate_shop(users=requests // 6, items=requests // 4, requests=requests)
    runs.run(shop.write(out / "shop"), out / "run", force=True)

    from tfrec.online.client import Client
    from tfrec.online.server import Server

    gc.freeze()  # Or the server would search all that training left, when it unloads the model.
    items = {item["item_id"]: item for item in shop.items.iter_rows(named=True)}
    clicks = shop.events.filter(pl.col("click") == 1).drop_nulls("user_id").join(shop.items, "item_id")
    regulars = clicks["user_id"].value_counts().sort("count", "user_id", descending=True)["user_id"][:2].to_list()
    asked = [(user, query) for query in ("shoes", "") for user in regulars]
    asked += [("", query) for query in ("adidas shoes", "hedphones", "連衣裙")]
    with Server(out / "run/serving/shop", "shop") as server, Client(server.address, "shop", timeout=60) as client:
        for user, query in asked:
            found = client.recommend(user, query, _SHOWN)
            brands = clicks.filter(pl.col("user_id") == user)["brand"].drop_nulls().value_counts()
            liked = ", ".join(brands.sort("count", "brand", descending=True)["brand"][:3])
            who = f"{user} (mostly clicks {liked})" if user else "A guest"
            rows = zip(found.item_ids, found.probabilities["click"], strict=True)
            table = [(item, items[item]["title"], items[item]["brand"], p) for item, p in rows]
            print_table(
                f"{who} searches {query!r}" if query else f"{who} opens the feed",
                ["Item", "Title", "Brand", "p_click"],
                table,
            )
    typer.echo(f"\nThese came over gRPC. To serve them yourself: tfrec serve {out / 'run'}")
    typer.echo(f"The report is {out / 'run/report.html'}")

import pytest

from tfrec.config import Config
from tfrec.data.preparation import prepare
from tfrec.data.prepared import Prepared

from .logs import ITEMS, USERS, frame, random_log


@pytest.fixture(scope="session")
def prepared_from(tmp_path_factory):
    """Prepares rows like those of `random_log`. Keywords replace sections of the config."""
    tables = tmp_path_factory.mktemp("tables")
    frame([{"item": item} | details for item, details in ITEMS.items()]).write_parquet(tables / "items.parquet")
    frame([{"user": user, "gender": gender} for user, gender in USERS.items()]).write_parquet(tables / "users.parquet")

    def prepared_from(rows, earlier=None, deleted=(), roles=None, **sections):
        folder = tmp_path_factory.mktemp("prepared")
        frame(rows).write_parquet(folder / "log.parquet")
        roles = {role: role for role in ("item", "user", "time", "query", "request", "split")} | (roles or {})
        config = Config.model_validate(
            {
                "events": {"path": folder / "log.parquet", "features": {"device": "category"}} | roles,
                "items": {"path": tables / "items.parquet", "category": "category", "shop": "shop", "price": "price"},
                "users": {"path": tables / "users.parquet", "features": {"gender": "category"}},
                "tasks": {
                    "click": {"column": "click"},
                    "buy": {"column": "buy", "given": "click", "known_at": "bought_at"},
                },
            }
            | sections
        )
        notes = prepare(config, folder / "out", earlier=earlier, deleted=deleted)
        prepared = Prepared(folder / "out", config)
        prepared.notes, prepared.config = notes, config
        return prepared

    return prepared_from


@pytest.fixture(scope="session")
def rows():
    return random_log(0)


@pytest.fixture(scope="session")
def prepared(prepared_from, rows):
    return prepared_from(rows)

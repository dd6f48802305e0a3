"""What the page needs to know about a run: which boxes to show, and how this log spells a click."""

from typing import Any

from tfrec.config.tables import as_list
from tfrec.online.store import FeatureStore
from tfrec.online.store.reports import request_column


def page_setup(store: FeatureStore) -> dict[str, Any]:
    config, events = store.config, store.config.events
    setup: dict[str, Any] = {
        "name": config.name,
        "users": [user for user in store.some_users if not store.deleted.has(user)],
        "columns": {"user": events.user, "query": events.query, "item": events.item, "request": request_column(config)},
        "task": None,
        "positive": {},
    }
    for name, task in list(config.tasks.items())[:1]:
        setup["task"] = name
        if task.column == task.known_at:
            setup["time_column"] = task.column
        else:
            setup["positive"] = {
                task.column: next(v for v in (*as_list(task.equals), task.at_least, 1) if v is not None)
            }
    return setup

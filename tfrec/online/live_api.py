"""The recommender over HTTP, and the page that tries it out. `docs/live.md` lists the endpoints."""

import asyncio
import ipaddress
import secrets
from collections.abc import Callable, Collection
from concurrent.futures import Executor
from dataclasses import asdict
from datetime import datetime
from importlib.resources import files
from typing import Any

from aiohttp import web
from aiohttp.typedefs import Handler
from grpc import StatusCode
from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import from_json, to_json

from tfrec.errors import UserError
from tfrec.online.page_setup import page_setup
from tfrec.online.recommender import Recommender
from tfrec.online.rest_api import json_response, read_body
from tfrec.online.service import Service
from tfrec.online.status import ServingError, invalid
from tfrec.online.store import StoreDown

_PAGE_POLICY = (
    "default-src 'none'; script-src 'nonce-{0}'; style-src 'nonce-{0}'; connect-src 'self'; img-src data:; "
    "frame-ancestors 'none'"
)


class _Asked(BaseModel):
    """The arguments of `Recommender.recommend`."""

    model_config = ConfigDict(extra="forbid", coerce_numbers_to_str=True)

    user: str | None = None
    query: str | None = None
    k: int = 10
    time: int | datetime | None = None
    scene: dict[str, Any] | None = None
    candidates: list[str] | None = None
    exclude: list[str] | None = None
    exclude_seen: bool | None = None
    category: str | list[str] | None = None
    brand: str | list[str] | None = None
    min_price: float | None = None
    max_price: float | None = None
    include_unavailable: bool | None = None
    weights: list[float] | None = None
    exponents: list[float] | None = None
    version: int | None = Field(None, ge=0, lt=2**63)


class LiveApi:
    """`hosts` are the names, besides localhost and plain addresses, under which callers may reach the server."""

    def __init__(self, recommender: Recommender, service: Service, executor: Executor, hosts: Collection[str]) -> None:
        self._recommender, self._service, self._executor = recommender, service, executor
        self._hosts = {"localhost", *(host.lower() for host in hosts)}

    def add_to(self, application: web.Application) -> None:
        recommender = self._recommender
        actions: dict[str, Callable[[Any], Any]] = {
            "recommend": self._recommend,
            "record": lambda events: {"recorded": recommender.record(events)},
            "items": recommender.update_items,
            "users": recommender.update_users,
            "delete-users": self._delete,
            "page": lambda _: page_setup(recommender.store),
        }
        application.router.add_get("/", self._page)
        for name, action in actions.items():
            application.router.add_post(f"/live/{name}", self._handler(action))

    async def _page(self, _: web.Request) -> web.Response:
        nonce = secrets.token_urlsafe()
        page = files("tfrec.online").joinpath("page.html").read_text(encoding="utf-8").replace("NONCE", nonce)
        headers = {"Content-Security-Policy": _PAGE_POLICY.format(nonce)}
        return web.Response(text=page, content_type="text/html", headers=headers)

    def _handler(self, action: Callable[[Any], Any]) -> Handler:
        async def answer(request: web.Request) -> bytes:
            self._check_sender(request)
            with self._service.admit("Live"):
                body = await read_body(request, self._service.limits)
                return await asyncio.get_running_loop().run_in_executor(self._executor, _perform, action, body)

        return lambda request: json_response(answer(request))

    def _check_sender(self, request: web.Request) -> None:
        """A page on another site can make a browser post a form here, or point its own name at this address."""
        try:
            host = request.url.host or ""
        except ValueError:
            host = ""
        if host not in self._hosts and not _is_address(host):
            raise ServingError(StatusCode.PERMISSION_DENIED, f"To serve the name {host!r}, give it to --allow-host.")
        if request.headers.get("Origin", f"//{request.host}").partition("//")[2] != request.host:
            raise ServingError(StatusCode.PERMISSION_DENIED, "Pages from other origins may not call this server.")
        if request.content_type != "application/json":
            raise invalid("Send JSON, with the header `Content-Type: application/json`.")

    def _recommend(self, body: Any) -> dict[str, Any]:
        try:
            asked = _Asked.model_validate(body)
        except ValidationError as error:
            problem = error.errors()[0]
            raise UserError(f"{problem['loc'][0] if problem['loc'] else 'The body'}: {problem['msg']}") from None
        response, store = self._recommender.recommend(**dict(asked)), self._recommender.store
        rows, titles = store.catalogue.rows(response.item_ids).tolist(), store.catalogue.titles
        shown = {"titles": [None if titles is None else titles[row] for row in rows]}
        return asdict(response) | shown | {"prices": [store.offers.price(row) for row in rows]}

    def _delete(self, users: Any) -> None:
        if not isinstance(users, list):
            raise UserError('Send a list of user IDs, such as ["u1"].')
        self._recommender.delete_users(users)


def _perform(action: Callable[[Any], Any], body: bytes) -> bytes:
    try:
        document = from_json(body)
    except ValueError as error:
        raise invalid(f"The body is not JSON: {error}") from None
    try:
        return to_json(action(document) or {}, inf_nan_mode="null")
    except (StoreDown, OSError) as error:
        raise ServingError(StatusCode.UNAVAILABLE, str(error)) from error


def _is_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return False
    return True

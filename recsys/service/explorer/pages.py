"""The explorer's pages. They only read, and they run on threads, as a search may take a while."""

from collections.abc import Callable, Mapping
from typing import Annotated, Any

import numpy as np
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, RedirectResponse
from starlette.exceptions import HTTPException
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.types import ASGIApp

from recsys.core.arrays import UNKNOWN
from recsys.errors import RecsysError
from recsys.publishing.release import REPORT, moment_of
from recsys.publishing.store import ReleaseStore
from recsys.service.explorer import report_address, views
from recsys.service.explorer.login import Login, LoginRequired
from recsys.service.explorer.search import find_items, find_users
from recsys.service.loaded import LoadedRelease
from recsys.service.rendering import PRIVATE, address, fill, page
from recsys.service.schemas import Id, Ids
from recsys.serving.on_request import ListRequest

_LONGEST_LOGIN = 4096


def explorer(
    store: ReleaseStore,
    load: Callable[[], LoadedRelease | None],
    login: Login,
    links: Mapping[str, str],
) -> ASGIApp:
    """`load` gives the release to show. `links` join the menu."""
    app = FastAPI(openapi_url=None)

    def show(template: str, status: int = 200, **values: Any) -> Response:
        return page(template, status, links=links, **values)

    def current() -> LoadedRelease:
        if loaded := load():
            return loaded
        raise HTTPException(503, "No release is loaded yet. Held runs are under Releases.")

    @app.get("/")
    def search(q: Id = "") -> Response:
        loaded = current()
        users = views.customers(loaded, find_users(loaded, q))
        items = views.products(loaded, find_items(loaded, q))
        if q and len(users) + len(items) == 1:
            name, found = ("customer", users[0]["user"]) if users else ("product", items[0]["item"])
            return RedirectResponse(address(name, id=found))
        return show("search.html", loaded=loaded, q=q, users=users, items=items)

    @app.get("/customer")
    def customer(id: Id, why: Id = "") -> Response:
        loaded = current()
        history, request = views.history_of(loaded, id), ListRequest(id)
        lists = {name: loaded.recommendations(request, name=name) for name in loaded.names}
        asked = find_items(loaded, why)[: 5 if why else 0]
        return show(
            "customer.html",
            loaded=loaded,
            user=id,
            size=len(history),
            history=views.latest(loaded, history),
            lists={name: views.with_reasons(loaded, one) for name, one in lists.items()},
            again=views.with_reasons(loaded, loaded.buy_again(id)),
            why=why,
            asked=views.products(loaded, asked),
            explanations={
                name: views.explanation(loaded, id, int(item), name)
                for item in asked[:1]
                for name in lists
            },
        )

    @app.get("/product")
    def product(id: Id) -> Response:
        loaded = current()
        codes = loaded.dataset.item_codes([id])
        if (code := int(codes[0])) == UNKNOWN:
            raise HTTPException(404, "This release has no product with that id.")
        return show(
            "product.html",
            loaded=loaded,
            product=views.products(loaded, codes)[0],
            barred=None if loaded.server.rules.allowed[code] else views.why_barred(loaded, code),
            similar=views.with_reasons(loaded, loaded.similar(id, fall_back=False)),
            together=views.with_reasons(loaded, loaded.bought_together(id, fall_back=False)),
        )

    @app.get("/cart")
    def cart(
        item: Annotated[Ids, Query(default_factory=list)], add: Id = "", user: Id = ""
    ) -> Response:
        loaded = current()
        added = find_items(loaded, add)[: 1 if add else 0]
        codes = dict.fromkeys([*loaded.dataset.item_codes(item), *added])
        held = views.products(loaded, np.array([c for c in codes if c != UNKNOWN], np.int32))
        request = ListRequest(user, [one["item"] for one in held])
        return show(
            "cart.html",
            loaded=loaded,
            user=user,
            is_stranger=bool(user) and loaded.user_code(user) == UNKNOWN,
            cart=held,
            not_found=add if not len(added) else "",
            listed=views.with_reasons(loaded, loaded.recommendations(request)),
        )

    @app.get("/releases")
    def releases() -> Response:
        kept = store.kept()[::-1]
        return show("releases.html", releases=kept, current=store.current(), report=report_address)

    @app.get("/releases/{name}/report")
    def report(name: str) -> Response:
        for release in store.kept():
            if moment_of(release.id) == moment_of(name):
                if not release.has_report():
                    raise HTTPException(404, "This release's report is damaged. Run again.")
                html = (release.folder / REPORT).read_text(encoding="utf-8")
                menu = fill("back.html", links=links)
                return HTMLResponse(html.replace("<body>", f"<body>{menu}", 1), headers=PRIVATE)
        raise HTTPException(404, "That release is no longer kept. The others are under Releases.")

    @app.exception_handler(HTTPException)
    def refused(request: Request, error: HTTPException) -> Response:
        return show("problem.html", error.status_code, problem=error.detail)

    @app.exception_handler(RequestValidationError)
    def invalid(request: Request, error: RequestValidationError) -> Response:
        first = error.errors()[0]
        return show("problem.html", 422, problem=f"{first['loc'][1]}: {first['msg']}.")

    @app.exception_handler(RecsysError)
    def failed(request: Request, error: RecsysError) -> Response:
        return show("problem.html", 503, problem=str(error))

    return RequestBodyLimitMiddleware(LoginRequired(app, login), _LONGEST_LOGIN)

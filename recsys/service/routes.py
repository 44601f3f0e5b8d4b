"""The service's routes.

They run on the event loop itself. Each holds Python's lock for its few milliseconds, so a
thread would only add to the wait. More workers are the way to more cores.
"""

from importlib.metadata import version
from typing import Annotated, Any

import msgspec
from fastapi import FastAPI, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import RedirectResponse

from recsys.errors import RecsysError, SettingsError
from recsys.service.docs import describe_token, docs_page
from recsys.service.explorer import EXPLORER
from recsys.service.guard import refusal
from recsys.service.loaded import LoadedRelease
from recsys.service.metrics import Metrics
from recsys.service.schemas import (
    MOST_BODY_BYTES,
    Answer,
    Health,
    ItemQuery,
    ListBody,
    ListQuery,
    UserQuery,
)
from recsys.serving.on_request import ANONYMOUS, ListRequest

OPEN_PATHS = frozenset({"/", "/health", "/docs", "/openapi.json"})
"""They hold nothing of the data, and need no token."""

_MOST_PROBLEMS = 5
_NO_QUERY = "A POST takes no query. Put every field in the JSON body"
_NOT_JSON = "Send a JSON object, with the header `Content-Type: application/json`"


def api(loaded: LoadedRelease | None, metrics: Metrics) -> FastAPI:
    app = FastAPI(
        title="recsys",
        summary="Recommendations from the current release, stored or made on request.",
        version=version("recsys"),
        docs_url=None,  # FastAPI's own pages load their scripts from another host
        redoc_url=None,
        max_body_size=MOST_BODY_BYTES,
        exception_handlers={RequestValidationError: _invalid, RecsysError: _unanswerable},
    )

    def current() -> LoadedRelease:
        if loaded is None:
            raise RecsysError("no release is loaded. Publish one with `recsys run`.")
        return loaded

    def answer(asked: ListQuery, **more: Any) -> Response:
        # An empty value, as in `?category=`, is no value.
        request = ListRequest(
            asked.user or ANONYMOUS,
            categories=list(filter(None, asked.category)),
            exclude=list(filter(None, asked.exclude)),
            **more,
        )
        items = current().recommendations(request, asked.top, asked.name or None)
        return _json(Answer(current().id, items))

    @app.head("/health", include_in_schema=False)
    @app.get("/health", response_model=Health)
    async def health() -> Response:
        """Whether a release is loaded. The status is 503 while no user's list can be given."""
        status = 200 if loaded and loaded.can_answer() else 503
        return _json(Health(bool(loaded), loaded.id if loaded else None), status)

    @app.get("/recommendations", response_model=Answer)
    async def recommendations(asked: Annotated[ListQuery, Query()]) -> Response:
        """A user's list. Repeat `category` or `exclude` to give several."""
        return answer(asked)

    @app.post("/recommendations", response_model=Answer)
    async def recommendations_for_a_cart(asked: ListBody, request: Request) -> Response:
        """A list for a cart or a session, with or without a user, or candidates re-ranked."""
        if request.scope["query_string"]:  # or `?user=` would get a stranger's list, in silence
            problem = {"loc": ["query"], "msg": _NO_QUERY, "type": "extra_forbidden"}
            raise RequestValidationError([problem])
        return answer(asked, items=asked.items, candidates=asked.candidates)

    @app.get("/similar", response_model=Answer)
    async def similar(asked: Annotated[ItemQuery, Query()]) -> Response:
        """The items most like one. For an item with none, the popular list."""
        return _json(Answer(current().id, current().similar(asked.item, asked.top)))

    @app.get("/bought-together", response_model=Answer)
    async def bought_together(asked: Annotated[ItemQuery, Query()]) -> Response:
        """The items that share one's orders. For an item with none, the similar items."""
        return _json(Answer(current().id, current().bought_together(asked.item, asked.top)))

    @app.get("/buy-again", response_model=Answer)
    async def buy_again(asked: Annotated[UserQuery, Query()]) -> Response:
        """What a user has bought and is likeliest to buy again. It may be empty."""
        return _json(Answer(current().id, current().buy_again(asked.user, asked.top)))

    @app.get("/metrics", response_class=Response)
    async def prometheus_metrics() -> Response:
        """Counts and durations of all workers' requests, and the release's age, for Prometheus."""
        return metrics.response(loaded.release if loaded else None)

    @app.get("/docs", include_in_schema=False)
    async def docs() -> Response:
        return docs_page(app.openapi())

    @app.get("/", include_in_schema=False)
    async def home() -> Response:
        return RedirectResponse(f"{EXPLORER}/")

    describe_token(app.openapi(), OPEN_PATHS)
    return app


def _json(content: object, status: int = 200) -> Response:
    """Several times quicker than FastAPI's check and encoding of what is already typed."""
    return Response(msgspec.json.encode(content), status, media_type="application/json")


async def _invalid(request: Request, error: RequestValidationError) -> Response:
    """Without the input, which FastAPI would send back however long it is."""
    problems = [
        {
            "loc": [str(part)[:100] for part in one["loc"]],
            "msg": _NOT_JSON if tuple(one["loc"]) == ("body",) else one["msg"],
            "type": one["type"],
        }
        for one in error.errors()[:_MOST_PROBLEMS]
    ]
    return _json({"detail": problems}, 422)


async def _unanswerable(request: Request, error: RecsysError) -> Response:
    return refusal(404 if isinstance(error, SettingsError) else 503, str(error))

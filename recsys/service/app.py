"""The routes and the explorer as one application, behind their guards."""

from starlette.types import ASGIApp

from recsys.publishing.store import ReleaseStore
from recsys.service.explorer import EXPLORER, is_explorer
from recsys.service.explorer.login import Login
from recsys.service.explorer.pages import explorer
from recsys.service.guard import TokenRequired
from recsys.service.loaded import LoadedRelease
from recsys.service.metrics import Metrics
from recsys.service.routes import OPEN_PATHS, api


def service(
    store: ReleaseStore, loaded: LoadedRelease | None, token: str, metrics: Metrics
) -> ASGIApp:
    app = api(loaded, metrics)
    login = Login(token, hint="api-token")
    app.mount(EXPLORER, explorer(store, lambda: loaded, login, {"API": "/docs"}))
    # The explorer asks for the same token, with a form.
    return TokenRequired(app, token, lambda path: path in OPEN_PATHS or is_explorer(path))

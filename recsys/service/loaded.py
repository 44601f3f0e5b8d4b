"""One release in memory, and the answers that it gives."""

from __future__ import annotations

from dataclasses import replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
import pyarrow as pa

from recsys.core.arrays import UNKNOWN, Bools
from recsys.errors import InputError
from recsys.publishing.forgotten import Forgotten
from recsys.publishing.release import MEASURING, Release
from recsys.publishing.tables import (
    BOUGHT_TOGETHER,
    BUY_AGAIN,
    RECOMMENDATIONS,
    SIMILAR_ITEMS,
    named_list,
)
from recsys.publishing.workspace import Workspace
from recsys.service.schemas import Listed
from recsys.service.stored import Row, StoredLists
from recsys.serving.categories import Categories
from recsys.serving.on_request import ANONYMOUS, ListRequest, list_for
from recsys.serving.server import ListServer

_KEPT_LABELS = 1 << 16


class LoadedRelease:
    """It reads no file of the release again, so the folder may be pruned while it serves."""

    def __init__(self, workspace: Workspace, release: Release) -> None:
        release.require_whole(quickly=True, but=(MEASURING,))
        self.release, self.id = release, release.id
        self.server = server = ListServer.read(release.folder)
        self.dataset = server.dataset
        self.categories = Categories(self.dataset)
        self.top: int = release.record["settings"]["top"]
        self.names = [None, *server.rules.named]
        """Of the lists. None is the main one."""

        folder, data = release.folder, self.dataset.ratings
        self._lists = {
            name: StoredLists.read(named_list(name) if name else RECOMMENDATIONS, folder, data)
            for name in self.names
        }
        self._neighbours = (server.models.neighbours or server.models.ranker).name
        self._similar = StoredLists.read(SIMILAR_ITEMS, folder, data, self._neighbours)
        self._together = StoredLists.read(BOUGHT_TOGETHER, folder, data, "bought-together")
        self._again = StoredLists.read(BUY_AGAIN, folder, data, "buy-again")
        self._label = lru_cache(_KEPT_LABELS)(partial(_label, self.dataset.labels))
        self._forgotten_file = workspace.forgotten
        self._forgotten: tuple[object, Bools] = None, np.zeros(data.n_users + 1, bool)

    def recommendations(
        self, request: ListRequest, top: int | None = None, name: str | None = None
    ) -> list[Listed]:
        """The published list where that answers the request, and otherwise one made now."""
        server, usual = self.named(name)
        user = self.user_code(request.user)
        top = top or (usual if request.candidates is None else len(request.candidates))
        if request.is_plain and top <= usual and (rows := self._lists[name].of(user, top)):
            return self._listed(rows)
        if (
            user == UNKNOWN
            and request.user
            and self.dataset.user_codes([request.user])[0] != UNKNOWN
        ):
            request = replace(request, user=ANONYMOUS)  # forgotten
        # Never shorter than usual, so that a short list is the start of the long one.
        made = list_for(server, request, max(top, usual), self.categories)
        places = 0, slice(min(top, made.size[0]))
        item, score, because = (
            one[places].tolist() for one in (made.item, made.score, made.because)
        )
        sources = np.take(server.maker.sources, made.source[places]).tolist()
        return self._listed(list(zip(item, score, sources, because, strict=True)))

    def similar(self, item: str, top: int | None = None, fall_back: bool = True) -> list[Listed]:
        """For an item with none, the popular list."""
        code, top = self.dataset.item_codes([item]), top or self.top
        rows = self._similar.of(code[0], top)
        if rows and self.server.new_items.flags[code[0]]:
            rows = [(other, score, "content", reason) for other, score, _, reason in rows]
        elif top > len(rows) == self.top:
            table = pa.concat_tables(self.server.similar_items(top, code))
            others = self.dataset.item_codes(table["similar_item"]).tolist()
            scored = zip(others, table["score"].to_pylist(), strict=True)
            rows = [(other, score, self._neighbours, UNKNOWN) for other, score in scored]
        if rows or not fall_back:
            return self._listed(rows, because=code[0])
        return self.recommendations(ListRequest(exclude=[item]), top)

    def bought_together(
        self, item: str, top: int | None = None, fall_back: bool = True
    ) -> list[Listed]:
        """For an item with none, the similar items."""
        code = self.dataset.item_codes([item])[0]
        rows = self._together.of(code, top or self.top)
        return self._listed(rows, code) if rows or not fall_back else self.similar(item, top)

    def buy_again(self, user: str, top: int | None = None) -> list[Listed]:
        return self._listed(self._again.of(self.user_code(user), top or self.top))

    def named(self, name: str | None) -> tuple[ListServer, int]:
        """A list's server and length."""
        server = self.server.named(name) if name else self.server
        return server, server.rules.top or self.top

    def user_code(self, user: str) -> int:
        """UNKNOWN for a forgotten user too."""
        code = int(self.dataset.user_codes([user])[0])
        return UNKNOWN if self.forgotten()[code] else code

    def forgotten(self) -> Bools:
        """A flag for each user, as of now: a release without them takes a while to come."""
        try:
            status = self._forgotten_file.stat()
            if (stamp := (status.st_ino, status.st_mtime_ns)) != self._forgotten[0]:
                flags = Forgotten.read(self._forgotten_file).among(self.dataset.ratings.users.ids)
                self._forgotten = stamp, np.append(flags, False)
        except FileNotFoundError:
            pass
        except OSError as error:  # as when `forget` was run by another account
            raise InputError(
                f"{self._forgotten_file} cannot be read ({error.strerror}), so forgotten users "
                "could be served. Let the service's account read it."
            ) from None
        return self._forgotten[1]

    def can_answer(self) -> bool:
        """Not for any user, while it is unknown who has been forgotten."""
        try:
            self.forgotten()
        except InputError:
            return False
        return True

    def warm_up(self) -> None:
        """Compile kernels and derive tables now: no request waits, and workers share them."""
        data = self.dataset.ratings
        user = data.users.ids[int(data.user_sizes.argmax())].as_py()
        item = data.items.ids[int(data.item_sizes.argmax())].as_py()
        for name in self.names:
            for request in (
                ListRequest(user, items=[item]),
                ListRequest(user, exclude=[item]),
                ListRequest(items=[item]),
                ListRequest(categories=[""]),
                ListRequest(),
            ):
                self.recommendations(request, name=name)
        self.similar(item, self.top + 1)

    def _listed(self, rows: list[Row], because: int = UNKNOWN) -> list[Listed]:
        label = self._label
        otherwise = label(int(because))[0]
        return [
            Listed(*label(item), score, source, label(reason)[0] or otherwise)
            for item, score, source, reason in rows
        ]


def _label(labels: dict[str, pa.Array], item: int) -> tuple[Any, Any]:
    """The id and the title."""
    if item == UNKNOWN:
        return None, None
    return labels["item"][item].as_py(), labels["title"][item].as_py()

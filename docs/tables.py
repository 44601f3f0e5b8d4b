"""`python -m docs.tables` writes the manual's tables of settings and commands from the code."""

import inspect
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo
from pydantic_core import to_jsonable_python
from typer.main import get_command

from flows.cli import app
from recsys.models.registry import MODELS, model_class
from recsys.reading.questions import toml
from recsys.settings import Settings
from recsys.sources.sql import Query

MARK = "<!-- From here on, `python -m docs.tables` writes this page from the code. -->"
_BOUNDS = {"ge": "at least", "gt": "over", "le": "at most", "lt": "under"}


def pages() -> dict[Path, str]:
    """Each page as it should be."""
    reference, models = _Reference(), _Reference()
    # What several models share is told under the first of them.
    names = sorted(MODELS, key=lambda name: name != "blend")
    parts = {
        "settings.md": [*reference.section(Settings, ""), *reference.section(Query, "", "A query")],
        "model-settings.md": [
            block for name in names for block in models.section(model_class(name), f"model.{name}")
        ],
        "commands.md": list(_commands()),
    }
    paths = {Path(__file__).with_name(name): blocks for name, blocks in parts.items()}
    return {
        path: path.read_text("utf-8").partition(MARK)[0] + "\n\n".join([MARK, *blocks]) + "\n"
        for path, blocks in paths.items()
    }


@dataclass
class _Reference:
    """Says each thing once."""

    kinds: set[type] = field(default_factory=lambda: {Query})
    title_of: dict[tuple[str, ...], str] = field(default_factory=dict)
    """The section in which each row stands."""

    def section(self, kind: type[BaseModel], path: str, title: str = "") -> Iterator[str]:
        """A table of settings, and then those that nest in it."""
        title = title or (f"`[{path}]`" if path else "Top level")
        rows, nested, again = [], [], dict[str, list[str]]()
        for name, info in kind.model_fields.items():
            inner = [one for one in _sections_in(info.annotation) if one not in self.kinds]
            self.kinds.update(inner)
            nested += [(f"{path}.{name}".lstrip("."), info, one) for one in inner]
            row = f"`{name}`", _default(info), _meaning(info)
            # With no default of its own, a setting is the same as any that reads the same.
            if first := self.title_of.get(tuple(filter(None, row))):
                again.setdefault(first, []).append(row[0])
            elif not inner and name != "kind":  # that is in the title
                self.title_of |= {row: title, (row[0], row[2]): title}
                rows.append(row)
        yield f"## {title}"
        yield _summary(inspect.getdoc(kind))
        yield from _table(("Setting", "Default", "Meaning"), rows)
        yield from (f"As under {first}: {', '.join(names)}." for first, names in again.items())
        for place, info, one in nested:
            origin, tag = get_origin(info.annotation), one.model_fields.get("kind")
            own = f"`[[{place}]]`, `kind = {toml(get_args(tag.annotation)[0])}`" if tag else ""
            yield from self.section(one, place + ".NAME" * (origin is dict), own)


def _sections_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _sections_in(inner)


def _default(info: FieldInfo) -> str:
    value = None if info.is_required() else info.get_default(call_default_factory=True)
    is_empty = value in (None, [], {}) or isinstance(value, BaseModel)
    return "" if is_empty else f"`{toml(to_jsonable_python(value))}`"


def _meaning(info: FieldInfo) -> str:
    options = info.annotation, *get_args(info.annotation)
    choices = [one for kind in options if get_origin(kind) is Literal for one in get_args(kind)]
    bounds = [
        f"{words} {getattr(limit, name):,.10g}"
        for limit in info.metadata
        for name, words in _BOUNDS.items()
        if hasattr(limit, name)
    ]
    values = f"One of {', '.join(f'`{one}`' for one in choices)}" if choices else ", ".join(bounds)
    return _summary(info.description) + f" {values[:1].upper()}{values[1:]}." * bool(values)


def _commands() -> Iterator[str]:
    group: Any = get_command(app)
    shared = ("config", "workspace")
    for name, command in group.commands.items():
        arguments = [one.metavar for one in command.params if one.param_type_name == "argument"]
        yield f"## `recsys {' '.join([name, *arguments])}`"
        yield " ".join(command.help.split())
        rows = [_parameter(one) for one in command.params if one.name not in shared]
        yield from _table(("Takes", "Meaning"), rows)
        if also := [f"`{one.opts[0]}`" for one in command.params if one.name in shared]:
            yield f"It takes {' and '.join(also)} too."


def _parameter(one: Any) -> tuple[str, str]:
    flag = one.opts[0] if one.param_type_name == "option" else None
    meaning = re.sub(r"\[default: (.*)\]", r"By default, \1.", one.help)
    if one.default not in (None, False):
        meaning += f" By default, {one.default}."
    required = " Required." * bool(flag and one.required)
    return f"`{' '.join(filter(None, [flag, one.metavar]))}`", meaning + required


def _summary(text: str | None) -> str:
    return " ".join((text or "").partition("\n\n")[0].split())


def _table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    lines = [header, ["---"] * len(header), *rows]
    escaped = (" | ".join(cell.replace("|", r"\|") for cell in line) for line in lines)
    if rows:
        yield "\n".join(f"| {line} |" for line in escaped)


if __name__ == "__main__":
    for page, text in pages().items():
        page.write_text(text, "utf-8")

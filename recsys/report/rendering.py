"""The templates. Every value that goes into one is escaped."""

from functools import cache
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from recsys.reading.summary import counted
from recsys.report import wording

_FILTERS = (
    counted,
    wording.amount,
    wording.count,
    wording.flattened,
    wording.relative,
    wording.relative_range,
    wording.setting,
    wording.share,
    wording.short,
    wording.signed_share,
    wording.with_values,
)


def fill(template: str, /, **values: Any) -> str:
    return _environment().get_template(template).render(values)


def compile_templates() -> None:
    """Ahead of their use."""
    for name in _environment().list_templates():
        _environment().get_template(name)


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("recsys.report"),
        autoescape=True,
        undefined=StrictUndefined,
        optimized=False,  # a template runs once, so folding its constants costs more than it saves
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {function.__name__: function for function in _FILTERS}
    environment.filters["styled"] = format
    return environment

"""Where passwords come from. Settings say where one is, and neither they nor logs hold it."""

import logging
import netrc
import os
import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, ClassVar, Self
from urllib.parse import unquote

from pydantic import model_validator

from recsys.core.section import Section
from recsys.errors import InputError, SettingsError

Secrets = Callable[[str], str]
"""Gives the value of the Prefect secret block with this name."""

_PASSWORD_KEY = re.compile(r"pass(word|wd)?|pwd", re.IGNORECASE)
_PASSWORD_IN_TEXT = re.compile(
    r":/([^@]*:|.*:(?!//)).*@"  # but not a list such as abfss://a@account,abfss://b@account
    r"|\b(\w*password|passwd|pwd|\w+_secret|scram_\w+)\s*="
    r"|[?&;](\w*(token|secret|passphrase|(api|access|private)_?key)|credentials_(base64|info))=",
    re.I | re.DOTALL,
)
_NAME_PATTERNS = {
    "password_env": (r"[A-Z_][A-Z0-9_]*", "an environment variable, in capitals"),
    "password_secret": (r"[a-z0-9-]+", "a Prefect secret block, in small letters and dashes"),
}


class PasswordFree(Section):
    """Settings that refuse to hold a password, since settings are logged, shown and published."""

    @model_validator(mode="before")
    @classmethod
    def _refuse_passwords(cls, given: Any) -> Any:
        # Not ValueError: pydantic would wrap it in an error that quotes the input.
        for key, value in given.items() if isinstance(given, dict) else ():
            if key == "sql" or value is None:
                continue
            if _PASSWORD_KEY.fullmatch(str(key)) or holds_password(str(value)):
                raise SettingsError(
                    f"The setting '{key}' holds a password, and settings are logged and published. "
                    "Take it out, and name an environment variable in 'password_env' or a Prefect "
                    "secret block in 'password_secret'."
                )
            if key in _NAME_PATTERNS and not re.fullmatch(_NAME_PATTERNS[key][0], str(value)):
                raise SettingsError(
                    f"The setting '{key}' takes the name of {_NAME_PATTERNS[key][1]}, "
                    "not the password itself."
                )
        return given


class DatabaseLogin(PasswordFree):
    """A database server, and where to find its password."""

    url_scheme: ClassVar[str] = "postgres(ql)?"

    url: str | None = None
    """The database, as postgresql://user@host:5432/name, with no password."""
    password_env: str | None = None
    """The environment variable that holds the password."""
    password_secret: str | None = None
    """The Prefect secret block that holds the password."""

    @model_validator(mode="after")
    def _check_login(self) -> Self:
        if self.url is not None and not re.match(f"{self.url_scheme}://", self.url):
            raise SettingsError(
                "Write 'url' as postgresql://user@host:5432/name, with no password."
            )
        if self.password_env and self.password_secret:
            raise ValueError("give 'password_env' or 'password_secret', not both")
        return self

    @property
    def address(self) -> str:
        """The URL without its options."""
        return str(self.url).partition("?")[0]

    def password(self, secrets: Secrets) -> str | None:
        """None leaves it to the driver, which may have a file for it, such as ~/.pgpass."""
        if self.password_env:
            found = os.environ.get(self.password_env)
            place = f"the environment variable {self.password_env}"
        elif self.password_secret:
            found = secrets(self.password_secret)
            place = f"the Prefect secret block '{self.password_secret}'"
        else:
            return None
        if not found:
            raise SettingsError(f"{self.address}: {place} is missing or empty. Set it.")
        return str(found)


def holds_password(text: str) -> bool:
    """In a URL, or as in `password=...`."""
    return bool(_PASSWORD_IN_TEXT.search(unquote(text)))


def netrc_login(host: str) -> tuple[str, str] | None:
    """Only the host's own entry in ~/.netrc: a default one would be sent to every publisher."""
    try:
        user, _, password = netrc.netrc().hosts[host]
    except (FileNotFoundError, KeyError):
        return None
    except netrc.NetrcParseError:
        raise InputError("~/.netrc is malformed, or others may read it. Mend it.") from None
    return user, password


@contextmanager
def urls_unlogged() -> Iterator[None]:
    """Silence the HTTP client, which would log each URL with any token in it."""
    with ExitStack() as stack:
        for logger in map(logging.getLogger, ("httpx", "httpcore.http11")):
            logger.addFilter(silence := lambda record: False)
            stack.callback(logger.removeFilter, silence)
        yield

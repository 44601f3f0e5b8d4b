"""What every destination can do."""

from abc import abstractmethod
from pathlib import Path

from recsys.sources.credentials import PasswordFree, Secrets

FORMAT_VERSION = 1


class BaseDestination(PasswordFree):
    @property
    @abstractmethod
    def label(self) -> str:
        """Names the destination in logs and messages."""

    @abstractmethod
    def check(self, secrets: Secrets) -> None:
        """Raise now what `sync` is sure to raise after a long run. It leaves no change."""

    @abstractmethod
    def sync(self, release: Path, secrets: Secrets) -> bool:
        """Hold this release, all or nothing. False if it was already there and whole."""

    @abstractmethod
    def purge(self, secrets: Secrets) -> None:
        """Wipe what is left here of earlier releases, once users have been erased."""

"""A folder in remote storage, through fsspec, and what its failures mean.

The driver logs in by its own means and retries each request. Its errors may quote a login, so
nothing but their kind leaves this file.
"""

import errno
import os
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

from recsys.core.places import local_path
from recsys.errors import MissingExtraError, RecsysError, SettingsError, TransientError
from recsys.sources.fetch import without_secrets

_S3 = ("s3", "s3a")
# A write is one step there, and folders are only prefixes. To make one could make a bucket.
_OBJECT_STORES = (*_S3, "gs", "gcs", "abfs", "abfss", "az", "oci", "oss", "memory")
_TAGS = ("ETag", "etag", "mtime", "created")
_PASSING_KINDS = re.compile("Connect|Timeout|HTTPClient|Payload|Incomplete|ResponseParser")
_PASSING_NUMBERS = (errno.EIO, errno.EBUSY, getattr(errno, "EREMOTEIO", errno.EIO))


class RemoteFile(NamedTuple):
    size: int
    tag: str
    """It changes when the file is written again."""


def place_of(given: str | os.PathLike[str]) -> Path | str:
    """A local path, or the URL of a folder, which is then safe to log."""
    if not (isinstance(given, str) and (found := re.match(r"([A-Za-z][\w+.:-]+)://", given))):
        return local_path(given)
    scheme, shown = found[1].lower(), without_secrets(given)
    if scheme in ("http", "https"):
        raise SettingsError(
            f"{shown} is a web address. Write s3://BUCKET/FOLDER, and name a server other than "
            "AWS's in the environment variable AWS_ENDPOINT_URL."
        )
    if shown != given:
        raise SettingsError(
            f"{shown}: the URL must hold no password, key or query, as it is logged. Log in as "
            "the storage's own tools do, such as by AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        )
    folder = given[found.end() :].rstrip("/")
    if not folder or ":" in scheme or re.search(r"[*\[]|//|(^|/)\.\.?(/|$)", folder):
        raise SettingsError(f"{shown} names no one folder. Write it as s3://BUCKET/FOLDER.")
    return f"{scheme}://{folder}"


class Storage:
    """Names are relative to the URL, which `place_of` has passed."""

    def __init__(self, url: str) -> None:
        import fsspec

        self._url, self._scheme = url, url.partition("://")[0]
        if self._scheme not in fsspec.available_protocols():
            raise SettingsError(f"{url}: '{self._scheme}' is no known kind of storage. Check it.")
        self._has_folders = self._scheme not in _OBJECT_STORES
        self._driver, self._root = self._explained("reached", lambda: fsspec.url_to_fs(url))

    def read(self, name: str) -> bytes:
        return bytes(self._call("read", "cat_file", self._at(name)))

    def download(self, name: str, target: Path) -> None:
        self._call("read", "get_file", self._at(name), str(target))

    def list(self, folder: str) -> dict[str, RemoteFile]:
        """Every file under a folder, by its name from there."""
        start = f"{self._at(folder)}/"
        return {
            path.removeprefix(start): RemoteFile(
                details["size"], str(next(filter(None, map(details.get, _TAGS)), ""))
            )
            for path, details in self._call("listed", "find", self._at(folder), detail=True).items()
            if path.startswith(start)
        }

    def write(self, name: str, text: str) -> None:
        self._call("written", "pipe_file", self._prepared(name), text.encode())

    def upload(self, file: Path, name: str) -> None:
        self._call("written", "put_file", str(file), self._prepared(name))

    def replace(self, name: str, text: str, spare_name: str) -> None:
        """A reader meets the old text or the new."""
        self.write(spare_name if self._has_folders else name, text)
        if self._has_folders:
            self._call("written", "mv", self._at(spare_name), self._at(name))

    def delete(self, name: str) -> None:
        """One at a time, as s3fs passes over a refusal in a batch."""
        with suppress(FileNotFoundError):
            self._call("deleted from", "rm_file", self._at(name))

    def delete_if_empty(self, folder: str) -> None:
        if self._has_folders and not self._call("listed", "ls", self._at(folder)):
            self._call("deleted from", "rmdir", self._at(folder))

    def abort_uploads(self, folder: str) -> None:
        """S3 keeps the parts of a large file whose upload was killed, and no listing shows them."""
        if self._scheme in _S3:
            bucket, _, start = f"{self._at(folder)}/".partition("/")
            for one in self._call("listed", "list_multipart_uploads", bucket):
                if one["Key"].startswith(start):
                    self._call("deleted from", "abort_mpu", bucket, one["Key"], one["UploadId"])

    def keeps_versions(self) -> bool:
        """As far as this login may know."""
        with suppress(SettingsError):
            bucket = self._root.partition("/")[0]
            return self._scheme in _S3 and self._call("read", "is_bucket_versioned", bucket)
        return False

    def _at(self, name: str) -> str:
        return f"{self._root}/{name}"

    def _prepared(self, name: str) -> str:
        if self._has_folders:
            self._call("written", "makedirs", self._at(name).rpartition("/")[0], exist_ok=True)
        return self._at(name)

    def _call(self, done: str, method: str, *arguments: Any, **options: Any) -> Any:
        self._driver.invalidate_cache()
        try:
            return self._explained(
                done, lambda: getattr(self._driver, method)(*arguments, **options)
            )
        except SettingsError:
            self._driver.clear_instance_cache()  # so that a renewed login is read next time
            raise

    def _explained(self, done: str, action: Callable[[], Any]) -> Any:
        try:
            return action()
        except Exception as error:  # each driver has its own
            failure = self._meaning(error, done)
        raise failure  # out here, it does not carry the driver's error with it

    def _meaning(self, error: Exception, done: str) -> Exception:
        kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
        number, code = getattr(error, "errno", None), _s3_code(error)
        why = code or (os.strerror(number) if isinstance(number, int) else type(error).__name__)
        said = f"{self._url} cannot be {done} ({why})."
        if isinstance(error, ImportError):
            if self._scheme in _S3:
                return MissingExtraError.naming("s3", self._url)
            return MissingExtraError(f"{self._url} needs another package. {error}")
        if isinstance(error, FileNotFoundError | IsADirectoryError):
            if code != "NoSuchBucket" and done in ("read", "deleted from"):
                return type(error)(self._url)
            return SettingsError(f"{said} Check the bucket's name, or create the bucket.")
        if re.search("Credential|Profile|Token|Authentic", kinds):
            return SettingsError(
                f"{said} Log in as the storage's own tools do: for S3, set AWS_ACCESS_KEY_ID and "
                "AWS_SECRET_ACCESS_KEY, or AWS_PROFILE."
            )
        if isinstance(error, PermissionError):
            rights = "list and read" if done == "read" else "list, read, write and delete"
            return SettingsError(f"{said} Check the login, and that it may {rights} there.")
        if number == errno.ENOSPC:
            return RecsysError(f"{said} Free some space there or on this machine.")
        if "SSL" not in kinds and (_PASSING_KINDS.search(kinds) or number in _PASSING_NUMBERS):
            return TransientError(f"{said} Check that the storage is up, and can be reached.")
        return SettingsError(f"{said} Check the URL, and the storage's endpoint and region.")


def _s3_code(error: Exception) -> str:
    """The server's one word for a refusal, such as ExpiredToken."""
    response = getattr(error.__cause__, "response", None)
    code = response.get("Error", {}).get("Code") if isinstance(response, dict) else None
    return code if re.fullmatch(r"[A-Za-z]{1,40}|\d{3}", code := str(code or "")) else ""

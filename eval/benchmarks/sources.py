"""Reads pinned public files: from git repositories at a commit, and archives with a checksum."""

import hashlib
import json
import os
import subprocess
from pathlib import Path
from typing import Any, NamedTuple
from urllib.request import urlopen


class BuildError(Exception):
    """A source cannot be read, or what was built from it is not the benchmark."""


class Repository(NamedTuple):
    name: str
    commit: str

    @property
    def url(self) -> str:
        return f"https://github.com/{self.name}"


class Archive(NamedTuple):
    url: str
    sha256: str


class Sources:
    """Repositories in `folder/OWNER/NAME`, and archives in `folder` under their own names."""

    def __init__(self, folder: Path, *, download: bool) -> None:
        self._folder, self._download = folder, download
        self._fetched: set[Repository] = set()

    def read(self, repository: Repository, path: str) -> bytes:
        self._fetch(repository)
        return self._git(repository, "cat-file", "blob", f"{repository.commit}:{path}")

    def text(self, repository: Repository, path: str) -> str:
        return self.read(repository, path).decode()

    def json(self, repository: Repository, path: str) -> Any:
        return json.loads(self.read(repository, path))

    def json_lines(self, repository: Repository, path: str) -> list[Any]:
        return parse_json_lines(self.read(repository, path))

    def names(self, repository: Repository, folder: str) -> list[str]:
        self._fetch(repository)
        listed = self._git(
            repository,
            "ls-tree",
            "--full-tree",
            "-z",
            "--name-only",
            f"{repository.commit}:{folder}",
        )
        return listed.decode().split("\0")[:-1]

    def archive(self, archive: Archive) -> bytes:
        path = self._folder / archive.url.rpartition("/")[2]
        is_new = self._download and not path.exists()
        origin = archive.url if is_new else path.absolute().as_uri()
        try:
            with urlopen(origin, timeout=60) as reply:
                content: bytes = reply.read()
        except OSError as error:
            raise BuildError(f"cannot read {origin}: {error}") from None
        if hashlib.sha256(content).hexdigest() != archive.sha256:
            raise BuildError(f"{origin} does not have the pinned SHA-256, {archive.sha256}")
        if is_new:
            self._folder.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
        return content

    def _fetch(self, repository: Repository) -> None:
        """Brings the commit without history or files. Git then fetches each file that is read."""
        if self._download and repository not in self._fetched:
            (self._folder / repository.name).mkdir(parents=True, exist_ok=True)
            self._git(repository, "init", "--bare")
            self._git(repository, "config", "remote.origin.url", repository.url)
            commit = repository.commit
            self._git(repository, "fetch", "--depth=1", "--filter=blob:none", "origin", commit)
            self._fetched.add(repository)

    def _git(self, repository: Repository, *arguments: str) -> bytes:
        done = subprocess.run(
            ["git", "-C", self._folder / repository.name, *arguments],
            capture_output=True,
            # GitHub asks for a password where a repository is gone.
            env=os.environ | {"GIT_TERMINAL_PROMPT": "0"},
        )
        if done.returncode:
            reason = done.stderr.decode(errors="replace").strip()
            raise BuildError(f"cannot read {repository.name} at {repository.commit}: {reason}")
        return done.stdout


def parse_json_lines(content: bytes) -> list[Any]:
    # Bytes, since `str.splitlines` also splits at U+2028, which JSON allows inside a string.
    return [json.loads(line) for line in content.splitlines() if line.strip()]

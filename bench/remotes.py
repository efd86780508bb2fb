"""A small sync and a new device, over an encrypted remote against a plain one."""

import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from lab import Vault, fact_path, medians, seconds

# Each is a real sync, over each remote, so the target's 10,000 take long.
PUSHES = int(os.environ.get("DOSS_BENCH_PUSHES", "300"))
IDENTITY = ("--no-connect", "--git-name", "Owner", "--git-email", "o@example.org")


class Remote:
    """A vault, its remote, and a second device."""

    def __init__(self, doss: Path, home: Path, size: int, is_encrypted: bool) -> None:
        self.vault, self.is_encrypted, self.edits = Vault(doss, home, size), is_encrypted, 0
        # As a URL, so that git packs what it sends, as it would for a host.
        self.url, self.second = f"file://{home}/remote.git", home / "second"
        self.vault.run("git", "config", "--unset", "gc.auto")
        self.vault.run("git", "init", "-q", "--bare", "-b", "main", home / "remote.git")
        if is_encrypted:
            self.vault.doss("remote", "encrypt", self.url)
        else:
            self.vault.run("git", "remote", "add", "origin", self.url)
        for _ in range(PUSHES):
            self.push()

    def push(self) -> float:
        self.edits += 1
        with (self.vault.path / fact_path(self.edits % self.vault.size)).open("a") as fact:
            fact.write(f"edit {self.edits}\n")
        return seconds(lambda: self.vault.doss("sync"))

    def pull(self) -> float:
        self.push()
        return seconds(lambda: self.vault.doss("--vault", self.second, "sync"))

    def join(self) -> float:
        shutil.rmtree(self.second, ignore_errors=True)
        init = ["init", "--dir", str(self.second), "--from", self.url, *IDENTITY]
        code = ""
        if self.is_encrypted:
            init += ["--invite", "-"]
            code = self.vault.doss("devices", "invite").decode()
        return seconds(lambda: self.vault.doss(*init, stdin=code))


def measures(doss: Path, scratch: Path, size: int) -> Iterator[tuple[str, float, float, int]]:
    """Each measure's name, its seconds when encrypted and when plain, and the target."""
    encrypted = Remote(doss, scratch / "encrypted", size, True)
    plain = Remote(doss, scratch / "plain", size, False)
    for name, trials, most in (
        ("Joining", (encrypted.join, plain.join), 3),
        ("A sync that sends one edit", (encrypted.push, plain.push), 2),
        ("A sync that brings one edit", (encrypted.pull, plain.pull), 2),
    ):
        ours, other = medians(*trials)
        yield f"{name}, encrypted, after {PUSHES:,} pushes", ours, other, most

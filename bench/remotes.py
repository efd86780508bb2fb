"""An encrypted remote against a plain one, and a large pull against `git clone`."""

import os
import random
import shutil
import statistics
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from lab import Vault, fact_path, fact_text, medians, seconds

PUSHES = 10_000
IDENTITY = ("--no-connect", "--git-name", "Owner", "--git-email", "o@example.org")


def commit(branch: str, number: int, files: dict[str, bytes]) -> bytes:
    """In the language of `git fast-import`. The first goes on from the branch's tip."""
    head = f"commit refs/heads/{branch}\ncommitter O <o@example.org> {int(time.time())} +0000\n"
    head += "data 4\nedit\n" + ("" if number else f"from refs/heads/{branch}^0\n")
    changes = (f"M 100644 inline {at}\ndata {len(it)}\n".encode() + it for at, it in files.items())
    return head.encode() + b"\n".join(changes) + b"\n" * bool(files)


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
        self.vault.doss("sync")
        # A sync for each edit would take an hour. Batches that halve leave as many bundles as
        # single pushes can, and of the same sizes.
        while self.edits < PUSHES:
            self.commit_edits((PUSHES - self.edits + 1) // 2)
            self.vault.doss("sync")
        if is_encrypted:
            self.add_earlier_pushes(home / "remote.git")
            self.vault.doss("sync")

    def commit_edits(self, count: int) -> None:
        """One commit for each."""
        stream = b""
        for number in range(count):
            self.edits += 1
            path = fact_path(self.edits % self.vault.size)
            text = (self.vault.path / path).read_bytes() + f"edit {self.edits}\n".encode()
            stream += commit("main", number, {path: text})
        self.fast_import(self.vault.path, stream)
        self.vault.run("git", "reset", "-q", "--hard")

    def add_earlier_pushes(self, host: Path) -> None:
        """Gives the host a commit for each push. No device opens any but the last."""
        tree = self.vault.run("git", "-C", host, "rev-parse", "doss-encrypted^{tree}").strip()
        sizes = {"state.age": 3000, "bundle-00020/00001": 1000}
        stream = b"".join(
            commit("doss-encrypted", number, {at: os.urandom(size) for at, size in sizes.items()})
            for number in range(PUSHES)
        )
        last = commit("doss-encrypted", PUSHES, {}) + b'M 040000 %s ""\n' % tree
        self.fast_import(host, stream + last)

    def fast_import(self, folder: Path, stream: bytes) -> None:
        command = ["git", "fast-import", "--quiet"]
        subprocess.run(command, env=self.vault.env, cwd=folder, input=stream, check=True)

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


def large_pull(doss: Path, home: Path, size: int) -> list[float]:
    """The seconds of a pull of `size` new facts, until its revocation holds, and of a clone."""
    vault, url = Vault(doss, home, 10), f"file://{home}/remote.git"
    second, before, rng = home / "second", home / "before", random.Random(size)
    vault.run("git", "init", "-q", "--bare", "-b", "main", home / "remote.git")
    vault.run("git", "remote", "add", "origin", url)
    vault.doss("sync")
    vault.doss("init", "--dir", second, "--from", url, *IDENTITY)
    shutil.copytree(second, before)
    for index in range(10, size + 10):
        (vault.path / fact_path(index)).parent.mkdir(exist_ok=True)
        (vault.path / fact_path(index)).write_text(fact_text(index, rng))
    vault.write_policy("    area0/group0/fact0: no\n")
    vault.doss("sync")
    revoked: list[float] = []

    def pull() -> float:
        # Deleting thousands of files would slow the next trial down.
        second.rename(home / f"pulled{len(revoked)}")
        shutil.copytree(before, second)
        started = time.perf_counter()
        command: list[str | Path] = [doss, "--vault", second, "sync"]
        with subprocess.Popen(command, env=vault.env, stdout=subprocess.DEVNULL) as syncing:
            while "fact0" not in (second / "policy.yaml").read_text() and syncing.poll() is None:
                time.sleep(0.005)
            while (second / "local/sync.applying").exists() and syncing.poll() is None:
                time.sleep(0.001)
            revoked.append(time.perf_counter() - started)
        if syncing.returncode != 0 or not (second / fact_path(size)).exists():
            raise RuntimeError("the pull failed")
        return time.perf_counter() - started

    def clone() -> float:
        return seconds(lambda: vault.run("git", "clone", "-q", url, home / f"clone{len(revoked)}"))

    whole, cloned = medians(pull, clone)
    return [whole, statistics.median(revoked), cloned]

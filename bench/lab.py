"""Generated vaults, mounts of them, and stopwatches."""

import json
import os
import random
import statistics
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

REQUESTER = "kordi:pedro"
RUNS = 5
# One top-level folder for each tenth of the facts.
LEVELS = ["full"] * 5 + ["rough"] * 4 + ["no"]
WORDS = ["home", "work", "travel", "dinner", "doctor", "sister", "garden", "piano", "river"]
CAT = "find self -type f -print0 | xargs -0 cat"


def seconds(action: Callable[[], object]) -> float:
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def medians(*trials: Callable[[], float], runs: int = RUNS) -> list[float]:
    """Runs the trials in turn, so that a slow spell of the machine falls on all alike."""
    rounds = [[trial() for trial in trials] for _ in range(runs)]
    return [statistics.median(column) for column in zip(*rounds)]


def shell(script: str, folder: Path) -> Callable[[], float]:
    # Not /dev/null: rg notices that, and stops at the first match.
    return lambda: seconds(
        lambda: subprocess.run(script, shell=True, cwd=folder, check=True, stdout=subprocess.PIPE)
    )


def fact_path(index: int) -> str:
    return f"self/area{index % 10}/group{index // 1000}/fact{index}.md"


def fact_text(index: int, rng: random.Random) -> str:
    head = (
        "---\nsource: owner\nstatus: active\nconfidence: high\n"
        f'rough: "{rng.choice(WORDS)} {index}"\n---\n'
    )
    body = f"{index} " + " ".join(rng.choices(WORDS, k=140))
    return head + body[: rng.randint(100, 700) - len(head) - 1] + "\n"


def edited_text(serial: int) -> str:
    """In words of its own. With so few `WORDS`, a new text may be held as a copy of another."""
    words = random.Random(serial).choices(range(10**5), k=60)
    return f'---\nrough: "{serial}"\n---\n{serial} {" ".join(map(str, words))}\n'


def policy(members: list[str], extra_rule: str = "") -> str:
    rules = "".join(f"    area{area}: {level}\n" for area, level in enumerate(LEVELS))
    return f"groups:\n  friends: [{', '.join(members)}]\ncan-see:\n  friends:\n{rules}{extra_rule}"


class Vault:
    """A committed vault of `size` facts in a home of its own."""

    def __init__(self, doss: Path, home: Path, size: int) -> None:
        self.doss_path, self.home, self.size = doss, home, size
        self.path = home / "vault"
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "DOSS_HOME": str(self.path)}
        home.mkdir()
        self.doss("init", "--no-connect", "--git-name", "Owner", "--git-email", "o@example.org")
        rng = random.Random(size)
        for index in range(size):
            file = self.path / fact_path(index)
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(fact_text(index, rng))
        self.write_policy()
        self.run("git", "config", "gc.auto", "0")
        # Git rereads every file that is as new as its index.
        time.sleep(1)
        self.commit()
        os.sync()

    def run(self, *command: str | Path, stdin: str = "") -> bytes:
        folder = self.path if self.path.exists() else self.home
        done = subprocess.run(
            command,
            env=self.env,
            cwd=folder,
            input=stdin.encode(),
            capture_output=True,
            check=False,
        )
        if done.returncode != 0:
            raise RuntimeError(f"{command}: {done.stderr.decode()}")
        return done.stdout

    def doss(self, *args: str | Path, stdin: str = "") -> bytes:
        return self.run(self.doss_path, *args, stdin=stdin)

    def commit(self) -> None:
        self.run("git", "add", "-A")
        self.run("git", "commit", "-q", "--allow-empty", "-m", "facts")

    def write_policy(self, extra_rule: str = "", members: list[str] | None = None) -> None:
        (self.path / "policy.yaml").write_text(policy(members or [REQUESTER], extra_rule))

    def one_read(self) -> Callable[[], float]:
        return shell(f"{CAT} >/dev/null", self.path)

    def export(self) -> Path:
        out = self.home / "export"
        if not out.exists():
            self.doss("view", "--for", REQUESTER, "--out", out)
            os.sync()
        return out

    @contextmanager
    def mounted(self, *flags: str) -> Iterator[Path]:
        """Leaves no ledger behind, so that each mount starts from the same vault."""
        point = self.home / "mount"
        self.doss("mount", *(flags or ("--for", REQUESTER)), point)
        try:
            yield point
        finally:
            self.doss("unmount", point)
            for ledger in (self.path / "ledger").glob("*-????.log"):
                ledger.unlink()

    @contextmanager
    def passed_through(self, *flags: str) -> Iterator[Path]:
        point = self.home / f"bindfs{len(flags)}"
        point.mkdir(exist_ok=True)
        self.run("bindfs", "-r", "--no-allow-other", *flags, self.export(), point)
        try:
            yield point
        finally:
            self.run("fusermount3", "-uz", point)

    def process(self, key: str) -> int:
        """The `pid` or `worker_pid` of the mount that is running."""
        # A worker that is still counting a large vault answers too late to be listed.
        for _ in range(10):
            if pid := json.loads(self.doss("mounts", "--json"))[0][key]:
                return int(pid)
        raise RuntimeError("the mount does not answer")

    def peak_mebibytes(self) -> float:
        """Of the mount's worker."""
        return status_mebibytes(self.process("worker_pid"), "VmHWM")

    def keeper_mebibytes(self) -> float:
        """The keeper's own memory, and the log of what the kernel holds."""
        keeper = self.process("pid")
        files = Path(f"/proc/{keeper}/fd").iterdir()
        log = next(file for file in files if "doss-mount-state" in str(file.readlink()))
        return status_mebibytes(keeper, "RssAnon") + log.stat().st_blocks / 2048


def status_mebibytes(pid: int, field: str) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.split(f"{field}:")[1].split()[0]) / 1024

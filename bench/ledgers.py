"""The measures of a long ledger."""

import json
import os
import signal
import subprocess
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lab import REQUESTER, Vault, fact_path, medians, seconds

FACTS = 1_000
LINES = 1_000_000
REQUESTERS = 1_000
# The size at which doss starts a further file.
FULL = 1 << 20
RECORD = ("log", "--record", "--to", REQUESTER, "--shared", "area0/a", "--level", "full")


class Timing(NamedTuple):
    measure: str
    with_ledger: float
    with_none: float
    most: int


class Result(NamedTuple):
    measure: str
    result: str
    target: str
    met: bool


def line(serial: int) -> str:
    """As a mount writes it. Each million is 1,000 requesters reading 1,000 facts."""
    record = {
        "id": f"0123456789abcdef-{serial}",
        "level": "full",
        "note": "",
        "policy_hash": "5" * 64,
        "sha256": f"{serial % FACTS * 7**70 % 16**64:064x}",
        "shared": fact_path(serial % FACTS)[5:-3],
        "to": f"kordi:user{serial // FACTS % REQUESTERS}",
        "ts": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_700_000_000 + serial)),
        "uid": "1000",
        "via": "mount",
    }
    return json.dumps(record, separators=(",", ":")) + "\n"


def store(vault: Vault, lines: int, in_one_file: bool) -> None:
    """In parts, the last is left nearly full, which is when a sync costs most."""
    device = vault.run("git", "config", "doss.device").decode().strip()
    (vault.path / "ledger").mkdir(exist_ok=True)
    each = lines if in_one_file else FULL * 19 // 20 // len(line(lines))
    for part, end in enumerate(reversed(range(lines, 0, -max(each, 1))), 1):
        name = f"{device}.log" if part == 1 else f"{device}.part-{part:04}.log"
        with (vault.path / "ledger" / name).open("w") as file:
            file.writelines(map(line, range(max(0, end - each), end)))


def synced(doss: Path, home: Path, lines: int, in_one_file: bool) -> Vault:
    vault = Vault(doss, home, FACTS)
    vault.run("git", "init", "-q", "--bare", home / "remote.git")
    vault.run("git", "remote", "add", "origin", home / "remote.git")
    store(vault, lines, in_one_file)
    vault.doss("sync")
    os.sync()
    return vault


def peak_mebibytes(vault: Vault, *args: str) -> float:
    """Of doss, or of the largest program that it ran. A child of ours would start at our size."""
    timed = ["time", "-f", "%M", str(vault.doss_path), *args]
    done = subprocess.run(
        timed, env=vault.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, check=True
    )
    return int(done.stderr.split()[-1]) / 1024


def memory(measure: str, peak: float, most: int) -> Result:
    return Result(measure, f"{peak:.0f} MiB", f"≤ {most}", peak <= most)


def sync_one_line(vault: Vault) -> float:
    vault.doss(*RECORD)
    return seconds(lambda: vault.doss("sync"))


def start_context(vault: Vault) -> float:
    return seconds(lambda: vault.doss("context", "--for", REQUESTER, "piano"))


def start_mount(vault: Vault) -> float:
    taken = seconds(lambda: vault.doss("mount", "--for", REQUESTER, vault.home / "mount"))
    vault.doss("unmount", vault.home / "mount")
    return taken


def stored(doss: Path, scratch: Path) -> Iterator[Timing | Result]:
    none = synced(doss, scratch / "no-ledger", 0, True)
    trials: list[tuple[str, Callable[[Vault], float], int]] = [
        ("Sync of one new line", sync_one_line, 3),
        ("Repeated start of `mount`", start_mount, 2),
        ("Repeated start of `context`", start_context, 2),
    ]
    for layout, in_one_file in (("in parts", False), ("in one file", True)):
        vault = synced(doss, scratch / layout, LINES, in_one_file)
        of_ledger = f"{LINES:,} lines {layout}"
        for name, trial, most in trials:
            long, short = medians(partial(trial, vault), partial(trial, none), runs=15)
            yield Timing(f"{name}, {of_ledger}", long, short, most)
        vault.doss(*RECORD)
        yield memory(f"Sync of one new line, {of_ledger}", peak_mebibytes(vault, "sync"), 64)
        filters = ((), ("--json",), ("--summary",), ("--who", "kordi:user7"), ("--since", "7d"))
        peak = max(peak_mebibytes(vault, "log", *flags) for flags in filters)
        yield memory(f"`log`, the most of five forms, {of_ledger}", peak, 64)


def revocation(doss: Path, scratch: Path) -> Result:
    vault = synced(doss, scratch / "huge", 5 * LINES, True)
    vault.write_policy(f"    {fact_path(0)[5:-3]}: no\n")
    taken = seconds(lambda: vault.doss("sync"))
    pushed = vault.run("git", "--git-dir", vault.home / "remote.git", "show", "main:policy.yaml")
    arrived = pushed == (vault.path / "policy.yaml").read_bytes()
    measure = f"A revocation, {5 * LINES:,} lines in one file"
    return Result(measure, f"{taken:.2f} s", "is pushed", arrived)


def many_readers(doss: Path, scratch: Path) -> Result:
    vault = Vault(doss, scratch / "readers", FACTS)
    members = ", ".join(f"kordi:user{index}" for index in range(REQUESTERS))
    rules = "".join(f"    area{area}: full\n" for area in range(10))
    policy = f"groups:\n  friends: [{members}]\ncan-see:\n  friends:\n{rules}"
    (vault.path / "policy.yaml").write_text(policy)
    point, report = vault.home / "mount", vault.home / "peak"
    serve = ["time", "-f", "%M", "-o", str(report), str(doss), "mount", "--foreground", "--all"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen([*serve, point], env=vault.env, stdout=quiet, stderr=quiet) as mount:
        while not (point / "kordi").exists():
            if mount.poll() is not None:
                raise RuntimeError("the mount did not start")
            time.sleep(0.01)
        try:
            script = "find kordi/*/self -type f -print0 | xargs -0 cat >/dev/null"
            subprocess.run(script, shell=True, cwd=point, check=True)
        finally:
            # `unmount` would not wait for the move, and `time` would then miss the worker.
            os.kill(vault.process("pid"), signal.SIGTERM)
    reads = sum(total["reads"] for total in json.loads(vault.doss("log", "--summary", "--json")))
    if reads != REQUESTERS * FACTS:
        raise RuntimeError(f"{reads} reads were recorded")
    measure = "`--all`, 1,000 requesters reading every fact, to the end of the unmount"
    return memory(measure, int(report.read_text().split()[-1]) / 1024, 128)


def reports(doss: Path, scratch: Path) -> Iterator[Result]:
    """A report that kept its rows in memory would take twice as much for twice the lines."""
    vault = Vault(doss, scratch / "reports", FACTS)
    fact = fact_path(0)[5:-3]

    def peaks(lines: int) -> list[float]:
        store(vault, lines, True)
        commands = (("log", "--summary"), ("explain", "area0"), ("explain", "area0", "--json"))
        of_many = max(peak_mebibytes(vault, *command) for command in commands)
        [file] = (vault.path / "ledger").iterdir()
        with file.open("w") as ledger:
            ledger.writelines(line(serial * FACTS) for serial in range(lines))
        return [of_many, peak_mebibytes(vault, "history", fact)]

    names = ("`log --summary` and `explain TOPIC`", "`history`")
    for name, long, short in zip(names, peaks(LINES), peaks(LINES // 2)):
        result = f"{long:.0f} MiB, {long / short:.2f}× that of half"
        yield Result(f"Memory of {name}, {LINES:,} lines", result, "≤ 1.2×", long <= 1.2 * short)


def room(doss: Path, scratch: Path) -> Result:
    vault = Vault(doss, scratch / "room", FACTS)
    listeners = [f"kordi:user{index}" for index in range(200)]
    vault.write_policy(members=listeners)

    def ledger_bytes(others: list[str]) -> int:
        vault.doss("context", "--all", "--for", listeners[0], *(f"--with={it}" for it in others))
        return sum(file.stat().st_size for file in (vault.path / "ledger").iterdir())

    alone = ledger_bytes([])
    share = (ledger_bytes(listeners[1:]) - alone) / (alone * len(listeners))
    measure = "The ledger of a room of 200"
    return Result(measure, f"{share:.3f}× a line for each listener", "≤ 0.1×", share <= 0.1)


def measures(doss: Path, scratch: Path) -> Iterator[Timing | Result]:
    yield from stored(doss, scratch)
    yield from reports(doss, scratch)
    yield room(doss, scratch)
    yield revocation(doss, scratch)
    yield many_readers(doss, scratch)

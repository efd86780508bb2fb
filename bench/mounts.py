"""What a running mount costs at its worst moments, and when nothing happens."""

import itertools
import shutil
import subprocess
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

from lab import CAT, Vault, edited_text, fact_path, medians, seconds, shell

Row = tuple[str, int, str, str, bool]
FIRST = fact_path(0)
COPIES = 12
serials = itertools.count(10**6)


def edit(vault: Vault) -> str:
    serial = next(serials)
    (vault.path / FIRST).write_text(edited_text(serial))
    return str(serial)


def edit_and_read(vault: Vault, root: Path) -> None:
    if edit(vault) not in (root / FIRST).read_text():
        raise RuntimeError(f"{FIRST} is stale")


def early_edit(vault: Vault) -> float:
    """The mean of those in a mount's first two seconds."""
    with vault.mounted() as root:
        waits, end = [], time.perf_counter() + 2
        while time.perf_counter() < end:
            waits.append(seconds(partial(edit_and_read, vault, root)))
            time.sleep(0.02)
    return sum(waits) / len(waits)


def is_copied_after_a_save(vault: Vault) -> bool:
    with vault.mounted() as root:
        (root / FIRST).read_bytes()
        edit(vault)
        copy: list[str | Path] = ["cp", "-f", root / FIRST, vault.home / "copy"]
        return subprocess.run(copy, capture_output=True, check=False).returncode == 0


def longest_pause_in_a_removal(vault: Vault) -> float:
    with vault.mounted() as root:
        shell(f"{CAT} >/dev/null", root)()
        waits = []
        with subprocess.Popen("rm -r self/area1; sleep 1", shell=True, cwd=vault.path) as removal:
            while removal.poll() is None:
                waits.append(seconds((root / FIRST).read_bytes))
                time.sleep(0.001)
    vault.run("git", "checkout", "self/area1")
    return max(waits)


def wake_ups(vault: Vault) -> int:
    """Of the keeper and the worker, in 20 seconds."""
    with vault.mounted() as root:
        (root / FIRST).read_bytes()
        processes = [vault.process(key) for key in ("pid", "worker_pid")]

        def switches() -> int:
            tasks = (it for pid in processes for it in Path(f"/proc/{pid}/task").iterdir())
            lines = (line for task in tasks for line in (task / "status").read_text().split("\n"))
            return sum(int(line.split()[1]) for line in lines if "ctxt_switches" in line)

        time.sleep(10)
        before = switches()
        time.sleep(20)
        return switches() - before


def measures(small: Vault, large: Vault) -> Iterator[Row]:
    many, few = medians(partial(early_edit, large), partial(early_edit, small), runs=3)
    result = f"{many * 1e3:.1f} ms, {many / few:.1f}× that at 1,000"
    yield "An edit in a mount's first seconds", large.size, result, "≤ 2×", many <= 2 * few
    for vault in (small, large):
        failed = sum(not is_copied_after_a_save(vault) for _ in range(COPIES))
        result = f"{failed} of {COPIES} fail"
        yield "`cp` after a save in a mount's first second", vault.size, result, "none", failed == 0
    (pause,) = medians(partial(longest_pause_in_a_removal, large), runs=3)
    result = f"{pause * 1e3:.1f} ms"
    yield "Longest read while a tenth is removed", large.size, result, "≤ 20 ms", pause <= 0.02
    count = wake_ups(small)
    yield "Wake-ups of an idle mount", small.size, f"{count} in 20 s", "none", count == 0
    for vault in (small, large):
        vault.run("git", "checkout", "self")
        shutil.rmtree(vault.path / "local/seen", ignore_errors=True)

"""What holds cost, in a large vault and under a policy of many groups."""

import random
import shutil
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from lab import CAT, Vault, fact_path, medians, seconds, shell

Row = tuple[str, int, str, str, bool]
HELD = 1_000
COMMANDS = ("check", "revoke", "sync")
SHARED = fact_path(0)


def secret(number: int) -> str:
    words = random.Random(number).sample(range(10**5, 10**6), 12)
    return f"SECRET {' '.join(map(str, words))}\n"


def copy_is_held(vault: Vault, root: Path, number: int) -> float:
    """How long it takes from saving a copy of a hidden fact until the mount answers for it."""
    path = f"self/area0/copies/{number}.md"
    started = time.perf_counter()
    (vault.path / path).write_text(secret(number))
    if (root / path).exists():
        raise RuntimeError(f"{path} is served")
    return time.perf_counter() - started


def longest_read_during_copy(vault: Vault, root: Path, number: int) -> tuple[float, float]:
    with ThreadPoolExecutor() as pool:
        decided = pool.submit(copy_is_held, vault, root, number)
        waits = [seconds((root / SHARED).read_bytes)]
        while not decided.done():
            waits.append(seconds((root / SHARED).read_bytes))
        return decided.result(), max(waits)


def first_read(vault: Vault) -> float:
    started = time.perf_counter()
    with vault.mounted() as root:
        (root / SHARED).read_bytes()
        return time.perf_counter() - started


def warm_read(vault: Vault) -> float:
    with vault.mounted() as root:
        read = shell(f"{CAT} >/dev/null", root)
        read()
        return medians(read, runs=3)[0]


def in_a_large_vault(vault: Vault) -> Iterator[Row]:
    size, copies = vault.size, vault.path / "self/area0/copies"
    (vault.path / "self/area9/secrets").mkdir()
    copies.mkdir()
    for number in range(HELD):
        (vault.path / f"self/area9/secrets/{number}.md").write_text(secret(number))
    vault.doss("sync")
    start, one_read = medians(lambda: first_read(vault), vault.one_read())
    warm = warm_read(vault)

    shutil.rmtree(vault.path / "local/cache", ignore_errors=True)
    with vault.mounted() as root:
        shell(f"{CAT} >/dev/null", root)()
        for number, name in enumerate(("The first hold, with no index", "A later hold")):
            took, wait = longest_read_during_copy(vault, root, number)
            result = f"{took * 1e3:.0f} ms; other reads wait {wait * 1e3:.1f} ms at most"
            yield name, size, result, "wait < 20 ms", wait < 0.02
        peak = vault.peak_mebibytes()
        yield "Peak memory, all read and indexed", size, f"{peak:.0f} MiB", "≤ 80", peak <= 80

    for number in range(HELD):
        (copies / f"{number}.md").write_text(secret(number))
    vault.doss("sync")
    held_start = medians(lambda: first_read(vault))[0]
    result = f"{held_start / one_read:.3f}× one read; {start / one_read:.3f}× with none"
    yield "Start to first read, 1,000 holds", size, result, "≤ 0.1×", held_start <= one_read / 10
    slower = warm_read(vault) / warm
    yield "Warm cat, 1,000 holds", size, f"{slower:.2f}× with none", "≤ 1.1×", slower <= 1.1


def around_a_move(vault: Vault, groups: int) -> list[list[float]]:
    """The time of each of `COMMANDS`, before and after an uncommitted `doss mv` of 20 facts."""
    members = "".join(f"  g{index}: [kordi:user{index}]\n" for index in range(groups))
    levels = enumerate(("no", "full") * (groups // 2))
    rules = "".join(f"  g{index}: {{area0: full, area0/old: {it}}}\n" for index, it in levels)
    (vault.path / "policy.yaml").write_text(f"groups:\n{members}can-see:\n{rules}")
    (vault.path / "self/area0/old").mkdir()
    for number in range(20):
        (vault.path / f"self/area0/old/{number}.md").write_text(secret(groups + number))
    vault.doss("sync")

    def costs(group: str) -> list[float]:
        def run(*args: str) -> float:
            return seconds(lambda: vault.doss(*args))

        check = medians(lambda: run("check"), runs=3)[0]
        return [check, run("revoke", group, "area0/group0"), run("sync")]

    before = costs("g0")
    vault.doss("mv", "area0/old", "area0/new")
    after = costs("g1")
    shutil.rmtree(vault.path / "self/area0/new")
    return [before, after]


def measures(beside: Vault, size: int) -> Iterator[Row]:
    """In vaults of their own, since a sync changes what later parts would measure."""
    small = Vault(beside.doss_path, beside.home.parent / "groups", beside.size)
    (before, after), (_, most) = (around_a_move(small, groups) for groups in (1_000, 10_000))
    for name, still, few, many in zip(COMMANDS, before, after, most):
        result = f"{few:.2f} s, {few / still:.1f}× that before"
        yield f"`{name}` after `mv`, 1,000 groups", small.size, result, "≤ 2×", few <= 2 * still
        result = f"{many:.2f} s, {many / few:.1f}× that of 1,000"
        yield f"`{name}` after `mv`, 10,000 groups", small.size, result, "≤ 12×", many <= 12 * few
    yield from in_a_large_vault(Vault(beside.doss_path, beside.home.parent / "holds", size))

"""Prints one table row for each performance target. Run it through scripts/bench."""

import argparse
import itertools
import json
import os
import shutil
import signal
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import cache, partial
from pathlib import Path

import holds as holding
import pages
import search as searching
import serving
from lab import CAT, REQUESTER, Vault, edited_text, fact_path, medians, seconds, shell
from ledgers import FACTS, Timing, measures
from mounts import measures as mount_measures
from notes import import_and_copy
from policies import measures as policy_measures
from proxy import first_bytes
from remotes import large_pull
from remotes import measures as remote_measures

Vaults = Callable[[int], Vault]
SIZES = (1_000, 10_000, 100_000)
RG = "rg -c 'piano river' self"
FIRST = fact_path(0)
# With these, bindfs too answers only opens and closes, and it judges and records nothing.
ALL_CACHED = "kernel_cache,entry_timeout=9999,attr_timeout=9999"


def span(duration: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if duration >= scale:
            return f"{duration / scale:.3g} {unit}"
    return f"{duration * 1e6:.0f} µs"


def row(measure: str, facts: int, result: str, target: str = "", met: bool | None = None) -> None:
    verdict = {None: "", True: "met", False: "**missed**"}[met]
    print(f"| {measure} | {facts:,} | {result} | {target} | {verdict} |", flush=True)


def ratio(
    measure: str, facts: int, ours: float, other: float, name: str, most: float, more: str = ""
) -> None:
    result = f"{span(ours)}, {ours / other:.3g}× {name}{more}"
    row(measure, facts, result, f"≤ {most:g}×", ours / other <= most)


def reading(vaults: Vaults) -> None:
    for vault in map(vaults, SIZES):
        with (
            vault.mounted() as ours,
            vault.passed_through() as bindfs,
            vault.passed_through("-o", ALL_CACHED) as cached,
        ):
            for name, script, against_bindfs in (
                ("cat", f"{CAT} >/dev/null", True),
                ("rg", RG, True),
                ("ls -lR", "ls -lR self", False),
                ("find", "find self", False),
                ("stat", "find self -type f -print0 | xargs -0 stat -c %s", False),
            ):
                trials = [shell(script, root) for root in (ours, bindfs, cached, vault.export())]
                medians(*trials, runs=1)
                mount, passthrough, floor, disk = medians(*trials)
                if against_bindfs:
                    also = f", {mount / disk:.2g}× disk; floor {floor / passthrough:.2g}× bindfs"
                    ratio(f"Warm {name}", vault.size, mount, passthrough, "bindfs", 0.4, also)
                else:
                    ratio(f"Warm {name}", vault.size, mount, disk, "disk", 1.3)


def first(vaults: Vaults) -> None:
    def first_rg(mounting: Callable[[], AbstractContextManager[Path]]) -> float:
        with mounting() as root:
            return shell(RG, root)()

    for vault in map(vaults, SIZES):
        trials = [partial(first_rg, way) for way in (vault.mounted, vault.passed_through)]
        ours, bindfs = medians(*trials)
        ratio("First rg", vault.size, ours, bindfs, "bindfs", 1)


def time_to_first_read(vault: Vault) -> float:
    started = time.perf_counter()
    with vault.mounted() as root:
        (root / FIRST).read_bytes()
        return time.perf_counter() - started


def start(vaults: Vaults) -> None:
    vault = vaults(SIZES[2])
    ours, one_read = medians(partial(time_to_first_read, vault), vault.one_read())
    ratio("Start to first fact read", vault.size, ours, one_read, "one read", 0.1)
    command = partial(vault.doss, "run", "--for", REQUESTER, "--", "cat", f"/doss/{FIRST}")
    ours, one_read = medians(partial(seconds, command), vault.one_read())
    ratio("`run` of one `cat`", vault.size, ours, one_read, "one read", 0.1)


def restart(vaults: Vaults) -> None:
    vault = vaults(SIZES[1])
    with vault.mounted() as root, ThreadPoolExecutor(1) as thread:

        def longest_wait(replace: Callable[[], object]) -> float:
            shell(f"{CAT} >/dev/null", root)()
            waits, replaced = [0.0], thread.submit(replace)
            while not replaced.done():
                waits.append(seconds((root / FIRST).read_bytes))
                time.sleep(0.001)
            replaced.result()
            return max(waits)

        def kill() -> None:
            os.kill(vault.process("worker_pid"), signal.SIGKILL)
            vault.process("worker_pid")

        for name, replace in (("restart", partial(vault.doss, "restart", root)), ("kill", kill)):
            (gap,) = medians(partial(longest_wait, replace), runs=15)
            row(
                f"A reader's longest wait in a {name}", vault.size, span(gap), "< 200 ms", gap < 0.2
            )


def edit_and_read(vault: Vault, root: Path, index: int, serial: int) -> None:
    path = fact_path(index)
    (vault.path / path).write_text(edited_text(serial))
    if str(serial) not in (root / path).read_text():
        raise RuntimeError(f"{path} is stale")


def changes(vaults: Vaults) -> None:
    small, large = vaults(SIZES[0]), vaults(SIZES[2])
    serials = itertools.count(large.size)
    with small.mounted() as small_root, large.mounted() as root:
        shell(f"{CAT} >/dev/null", small_root)()
        shell(f"{CAT} >/dev/null", root)()
        peak = large.peak_mebibytes()
        row("Peak memory, everything read", large.size, f"{peak:.0f} MiB", "≤ 64", peak <= 64)
        row("The keeper, everything read", large.size, f"{large.keeper_mebibytes():.1f} MiB")

        def edit(vault: Vault, root: Path) -> float:
            time.sleep(0.002)
            return seconds(lambda: edit_and_read(vault, root, 0, next(serials)))

        edits = partial(edit, large, root), partial(edit, small, small_root)
        many, few = medians(*edits, runs=200)
        ratio("One edit until read back", large.size, many, few, "that at 1,000", 2)

        def revoke() -> None:
            large.write_policy(f"    {FIRST[5:-3]}: no\n")
            try:
                (root / FIRST).read_bytes()
            except FileNotFoundError:
                return
            raise RuntimeError("a revoked fact was served")

        def revocation() -> float:
            large.write_policy()
            (root / FIRST).read_bytes()
            time.sleep(1)
            return seconds(revoke)

        obeyed, one_read = medians(revocation, large.one_read())
        ratio("Policy change until an open obeys", large.size, obeyed, one_read, "one read", 0.02)
        large.write_policy()

        for index in range(large.size):
            edit_and_read(large, root, index - (index % 10 == 9), next(serials))
        peak = large.peak_mebibytes()
        row("Peak memory, then 100,000 edits", large.size, f"{peak:.0f} MiB", "≤ 80", peak <= 80)
    for vault in (small, large):
        vault.commit()


def everyone(vaults: Vaults) -> None:
    vault = vaults(SIZES[1])
    with vault.mounted():
        alone = vault.peak_mebibytes()
    vault.write_policy(members=[f"kordi:user{index}" for index in range(1000)])
    with vault.mounted("--all") as root:
        shell("ls kordi/*", root)()
        more = vault.peak_mebibytes() - alone
        result = f"{more:.1f} MiB above one requester"
        row("`--all`, 1,000 requesters", vault.size, result, "≤ 32", more <= 32)
        read = (root / "kordi/user0" / FIRST).read_bytes
        scan = ["rg", "a word that no fact holds", *(f"kordi/user{index}" for index in range(1, 6))]
        waits = []
        with subprocess.Popen(scan, cwd=root, stdout=subprocess.DEVNULL) as scanning:
            while scanning.poll() is None:
                waits.append(seconds(read))
                time.sleep(0.001)
        result = f"median {span(statistics.median(waits))}, worst {span(max(waits))}"
        row("`--all`, a read during others' first scan", vault.size, result)
    vault.write_policy()


def check(vaults: Vaults) -> None:
    vault = vaults(SIZES[1])
    ours, one_read = medians(
        lambda: seconds(lambda: vault.doss("check")), vault.one_read(), runs=15
    )
    ratio("`check`", vault.size, ours, one_read, "one read", 1)


def hooks(vaults: Vaults) -> None:
    for vault in map(vaults, SIZES):
        vault.commit()
        edited = json.dumps({"tool_input": {"file_path": str(vault.path / FIRST)}})
        commands = (
            partial(vault.doss, "hook", "post-edit", stdin=edited),
            partial(vault.doss, "hook", "stop"),
            partial(vault.run, "git", "status"),
        )
        post_edit, stop, status = medians(*(partial(seconds, it) for it in commands), runs=15)
        ratio("`hook post-edit`", vault.size, post_edit, status, "`git status`", 2)
        ratio("Idle `hook stop`", vault.size, stop, status, "`git status`", 2)


def ledger(vaults: Vaults) -> None:
    vault = vaults(SIZES[1])
    device = vault.run("git", "config", "doss.device").decode().strip()
    file = vault.path / f"ledger/{device}.log"
    file.parent.mkdir(exist_ok=True)
    record = {"level": "full", "note": "", "shared": FIRST[5:-3], "to": REQUESTER}
    line = json.dumps({**record, "ts": "2026-01-02T03:04:05Z"}, separators=(",", ":")) + "\n"

    def with_lines(count: int, trial: Callable[[], float]) -> Callable[[], float]:
        def prepared() -> float:
            file.write_text(line * count)
            os.sync()
            return trial()

        return prepared

    def first_reads() -> float:
        with vault.mounted() as root:
            return shell(f"{CAT} >/dev/null", root)()

    long, none = medians(with_lines(1_000_000, first_reads), with_lines(0, first_reads))
    ratio("First reads, ledger of 1,000,000 lines", vault.size, long, none, "with none", 1.1)
    for name, trial in (
        ("Start", partial(time_to_first_read, vault)),
        ("`log`", lambda: seconds(lambda: vault.doss("log"))),
    ):
        long, short = medians(with_lines(1_000_000, trial), with_lines(100_000, trial))
        ratio(f"{name}, ledger of 1,000,000 lines", vault.size, long, short, "with 100,000", 11)
    file.unlink(missing_ok=True)


def long_ledger(vaults: Vaults) -> None:
    vault = vaults(SIZES[0])
    for it in measures(vault.doss_path, vault.home):
        if isinstance(it, Timing):
            ratio(it.measure, FACTS, it.with_ledger, it.with_none, "with none", it.most)
        else:
            row(it.measure, FACTS, it.result, it.target, it.met)


def proxy(vaults: Vaults) -> None:
    vault = vaults(SIZES[0])
    times = first_bytes([str(vault.doss_path), "run", "--for", REQUESTER], vault.env)
    direct = times.pop("direct")
    for flag, ours in times.items():
        result = f"{span(ours - direct)} more than {span(direct)} directly"
        row(f"First byte through `{flag}`", vault.size, result, "< 2 ms", ours - direct < 0.002)


def notes(vaults: Vaults) -> None:
    ours, copy = import_and_copy(vaults(SIZES[0]), SIZES[1])
    ratio("`import`", SIZES[1], ours, copy, "`cp -r`", 3)


def search(vaults: Vaults) -> None:
    vault = vaults(SIZES[1])
    searching.install_model(vault.doss_path)
    rg = shell(RG, vault.path)

    def timed(ask: Callable[[str], list[str]], query: str) -> Callable[[], float]:
        if not ask(query):
            raise RuntimeError(f"nothing was found for {query!r}")
        return lambda: seconds(lambda: ask(query))

    ours, other = medians(timed(partial(searching.context, vault), "piano river"), rg, runs=15)
    ratio("A repeated `context`, by words", vault.size, ours, other, "`rg`", 1.5)
    with searching.with_model(vault):
        indexing = seconds(lambda: searching.context(vault, "piano"))
        row("First indexing with the model", vault.size, span(indexing))
        with searching.server(vault) as ask:
            # It shares no word with any fact, so only the model can answer it.
            ours, other = medians(timed(ask, "which musical instrument does he own"), rg, runs=15)
    ratio("A warm server's search, with the model", vault.size, ours, other, "`rg`", 0.4)
    shutil.rmtree(vault.path / "local/search")


def recall(vaults: Vaults) -> None:
    vault = vaults(0)
    searching.install_model(vault.doss_path)
    for questions in searching.QUESTION_SETS:
        facts = max(len(part["facts"]) for part in json.loads(questions.read_text()))
        for way, env in (("words", {}), ("meaning and words", searching.MODEL_ENV)):
            answers = searching.ask_all(vault.doss_path, vault.home, questions, env)
            row(f"`{questions.name}`, by {way}", facts, searching.describe(answers))


def serve(vaults: Vaults) -> None:
    vault = vaults(SIZES[1])
    for measure, result, target, met in serving.measures(vault):
        row(measure, vault.size, result, target, met)


def policies(vaults: Vaults) -> None:
    for measure in policy_measures(vaults(SIZES[0]), vaults(SIZES[1])):
        row(*measure)


def mounts(vaults: Vaults) -> None:
    for measure in mount_measures(vaults(SIZES[0]), vaults(SIZES[2])):
        row(*measure)


def holds(vaults: Vaults) -> None:
    for measure in holding.measures(vaults(SIZES[0]), SIZES[2]):
        row(*measure)


def remotes(vaults: Vaults) -> None:
    doss, scratch = vaults(SIZES[0]).doss_path, vaults(SIZES[0]).home.parent
    for measure, ours, plain, most in remote_measures(doss, scratch, 10_000):
        ratio(measure, 10_000, ours, plain, "a plain remote", most)


def ui(vaults: Vaults) -> None:
    for it in pages.measures(vaults(0).doss_path, vaults(0).home.parent):
        size = f"; {it.page_bytes >> 10} KiB"
        ratio(
            f"Page `{it.page}`", pages.FACTS, it.of_page, it.of_command, f"`{it.command}`", 2, size
        )


def pull(vaults: Vaults) -> None:
    doss, scratch = vaults(SIZES[0]).doss_path, vaults(SIZES[0]).home.parent
    whole, revoked, cloned = large_pull(doss, scratch / "pull", 5_000)
    more = f"; its revocation holds after {span(revoked)}"
    ratio("A pull of new facts", 5_000, whole, cloned, "`git clone`", 4, more)


def main() -> None:
    parts = (
        reading,
        first,
        start,
        restart,
        check,
        hooks,
        everyone,
        policies,
        ledger,
        long_ledger,
        proxy,
        serve,
        notes,
        search,
        recall,
        mounts,
        holds,
        remotes,
        pull,
        changes,
        ui,
    )
    names = [part.__name__ for part in parts]
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("doss", type=Path, help=argparse.SUPPRESS)
    parser.add_argument("parts", nargs="*", help=f"any of: {', '.join(names)}")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(names):
        parser.error(f"no such part: {', '.join(unknown)}")
    print("| Measure | Facts | Result | Target | |\n| --- | --: | --- | --- | --- |")
    with tempfile.TemporaryDirectory(prefix="doss-bench-") as scratch:
        vaults = cache(lambda size: Vault(args.doss.resolve(), Path(scratch) / str(size), size))
        for part in parts:
            if not args.parts or part.__name__ in args.parts:
                part(vaults)


if __name__ == "__main__":
    main()

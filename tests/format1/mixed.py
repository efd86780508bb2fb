"""Runs the format 1 release beside this one. `scripts/format1 mixed` runs this.

Wherever the vault uses format 2, the old release must serve no more than the new, and lose nothing.
"""

import os
import signal
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from device import IDENTITY, Device, files_in

OLD, NEW = map(Path, sys.argv[1:])
PEDRO = "kordi:pedro"
REQUESTERS = [PEDRO, "kordi:mei", "kordi:amara", "slack:U042", "slack:U7"]

# Each brings one form of format 2 into the sample vault.
FORMS = {
    "a nested group": "doss group add colleagues friends",
    "a pattern": "doss grant 'any slack:*' profile/languages full",
    "anyone": "doss grant anyone profile/languages full",
    "the topic *": "doss grant family '*' full",
    "never": f"doss revoke {PEDRO} profile/dietary",
    "until": "doss grant friends profile/address full --until 1h",
    "a listed key": r"""
        printf 'reading:\n  other-keys: [private]\n' >> .doss/policy.yaml
        printf -- '---\nprivate: true\n---\nA diary.\n' > .doss/self/profile/diary.md""",
    "hidden comments": r"""
        printf 'reading:\n  comments: hide\n' >> .doss/policy.yaml
        echo '%% and no liver %%' >> .doss/self/profile/dietary.md""",
}


def two_devices(folder: Path) -> tuple[Device, Device]:
    """An old device and a new one, which share the sample vault and serve the same."""
    old, new = Device(folder / "old", OLD), Device(folder / "new", NEW)
    old.must("git init -q --bare -b main ../remote.git")
    old.must(f"doss init --sample --remote {folder}/remote.git {IDENTITY}")
    new.must(f"doss init --from {folder}/remote.git {IDENTITY}")
    old.must("doss sync")
    assert old.view(PEDRO) == new.view(PEDRO) != {}
    return old, new


def assert_serves_no_more(old: Device, new: Device) -> None:
    assert new.view(PEDRO)
    for requester in REQUESTERS:
        theirs, ours = old.view(requester), new.view(requester)
        assert theirs.items() <= ours.items(), (requester, theirs, ours)


def reads_in(device: Device) -> list[str]:
    return sorted(f"{it['ts']} {it['to']} {it['shared']}" for it in device.json("doss log --json"))


def wait_until(condition: Callable[[], bool]) -> None:
    deadline = time.monotonic() + 20
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


def a_form_arrives_from_the_remote(folder: Path, form: str) -> None:
    old, new = two_devices(folder)
    old.must(f"doss mount --for {PEDRO} --sync-every 1s mnt; cat mnt/self/profile/address.md")
    new.must(form)
    new.must("doss sync")
    ours = new.view(PEDRO)
    wait_until(lambda: not (old.home / "mnt/self/profile").exists())
    assert files_in(old.home / "mnt/self") == {} != ours
    old.must("doss unmount mnt")
    assert_serves_no_more(old, new)

    # Its owner goes on working there, and upgrades later.
    old.write("self/profile/pets.md", "A cat.\n")
    old.run("doss sync")
    upgraded = replace(old, binary=NEW)
    assert_serves_no_more(old, upgraded)
    # A fact with hidden comments is sent by the sync after the one that learns of the upgrade.
    for device in [upgraded, new, new, upgraded]:
        device.must("doss sync")
    assert (new.vault / "self/profile/pets.md").read_text() == "A cat.\n"
    assert upgraded.view(PEDRO) == new.view(PEDRO) == ours | {"profile/pets.md": "A cat.\n"}
    assert [it["shared"] for it in new.json("doss log --json")] == ["profile/address"]


def both_run_on_one_vault(folder: Path, form: str) -> None:
    _, new = two_devices(folder)
    old = replace(new, binary=OLD)
    new.must(form)
    new.must(f"""
        doss token create --for {PEDRO}
        doss requests add --for {PEDRO} -- 'your address'
        doss context --for {PEDRO} French
        doss mount --for {PEDRO} --sync-every 1h mnt
        cat mnt/self/profile/birthday.md
    """)
    # Neither may outlive the other, or it would move the read out of the journal.
    [mount] = new.json("doss mounts --json")
    os.kill(mount["pid"], signal.SIGSTOP)
    for pid in [mount["worker_pid"], mount["pid"]]:
        os.kill(pid, signal.SIGKILL)
    new.run("umount -l mnt")
    assert "profile/birthday" in str(files_in(new.vault / "local/journal"))

    def stored() -> object:
        files = new.must("cd .doss; cksum policy.yaml self/*/* peers/*/* local/tokens/*")
        return files, reads_in(new), new.json("doss requests --json")

    before = stored()
    assert_serves_no_more(old, new)
    for command in ["check", "log", "tidy", "doctor --fix", "hook stop", "sync", "mounts"]:
        old.run(f"doss {command}")
    assert stored() == before
    new.must("doss sync")
    assert stored() == before


def format_1_is_shared_both_ways(folder: Path) -> None:
    old, new = two_devices(folder)
    for turn, (device, other) in enumerate([(old, new), (new, old)] * 2):
        device.write(f"self/profile/note{turn}.md", f"Turn {turn}.\n")
        other.must(f"doss context --for {PEDRO} --limit 1 {['French', 'Toronto'][turn // 2]}")
        for each in [device, other, device]:
            each.must("doss sync")
        assert f"profile/note{turn}.md" in other.view(PEDRO)
    new.must(f"doss requests add --for {PEDRO} -- 'your address'; doss revoke kordi:mei; doss sync")
    old.must("doss sync; doss check")
    assert old.view("kordi:mei") == {}
    assert all(old.view(it) == new.view(it) for it in REQUESTERS)
    assert reads_in(old) == reads_in(new) and len(reads_in(old)) == 4


def an_old_mount_is_listed_and_ended(folder: Path) -> None:
    old, _ = two_devices(folder)
    upgraded = replace(old, binary=NEW)
    old.must(f"doss mount --for {PEDRO} mnt")
    [mount] = upgraded.json("doss mounts --json")
    assert (mount["requester"], mount["state"], mount["version"]) == (PEDRO, "open", None)
    restart = upgraded.run("doss restart mnt")
    assert restart.returncode == 1 and "unmount" in restart.stderr, restart
    assert old.must("cat mnt/self/profile/address.md") == "Toronto\n"
    upgraded.must("doss unmount mnt")
    assert not (old.home / "mnt/self").exists() and upgraded.json("doss mounts --json") == []
    assert len(reads_in(upgraded)) == 1


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        format_1_is_shared_both_ways(Path(scratch, "plain"))
        print("ok: format 1, shared both ways", flush=True)
        an_old_mount_is_listed_and_ended(Path(scratch, "mount"))
        print("ok: a mount that the old release started", flush=True)
        for number, (name, form) in enumerate(FORMS.items()):
            a_form_arrives_from_the_remote(Path(scratch, f"remote{number}"), form)
            both_run_on_one_vault(Path(scratch, f"vault{number}"), form)
            print(f"ok: {name}, over a remote and on one vault", flush=True)


if __name__ == "__main__":
    main()

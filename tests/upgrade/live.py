"""Runs this release beside the format 2 one: on its mount, and as its fellow device.

`scripts/upgrade` runs this, with the two binaries, in namespaces of its own.
"""

import socket
import sys
from pathlib import Path

from device import IDENTITY, Device, files_in

REMOTE = "/home/remote.git"
PAY = "Engineer.\n\n## Pay #private\n\n90,000 a year.\n"


def a_running_mount_is_named_and_then_restarted(old: Device, new: Device) -> None:
    old.must("doss mount --for slack:U042 mnt")
    role = old.home / "mnt/self/work/role.md"
    with (old.home / "mnt/self/work/hours.md").open() as held_open:
        old.write("self/work/role.md", PAY)
        assert "90,000" in role.read_text()
        assert "doss restart --all" in new.run("doss doctor").stdout
        assert "restarted the mount" in new.run("doss explain").stderr
        assert role.read_text().strip() == "Engineer."
        assert held_open.read()
    assert "restarted" not in new.run("doss explain").stderr
    new.must("doss unmount mnt")


def an_old_device_is_named_and_sent_nothing_to_misread(laptop: Device, server: Device) -> None:
    laptop.write("self/work/desk.md", "---\nrough: Indoors\n---\nBy the window.\n")
    laptop.write("self/work/wage.md", (laptop.vault / "self/work/salary.md").read_text())
    laptop.write("self/work/boss.md", "---\nrough: Kind\n---\nKind. %% and often late %%\n")
    ran = laptop.run("doss sync")
    assert "too old" in ran.stdout + ran.stderr and "server" in laptop.run("doss").stdout, ran
    laptop.must("doss revoke slack:U042 work/hours")
    server.must("doss sync")
    assert sorted(server.view("slack:U042")) == ["profile/languages.md", "work/desk.md"]
    assert "90,000 a year" not in "".join(files_in(server.vault / "self").values())

    upgraded = Device(server.home, laptop.binary)
    upgraded.must("doss sync")
    laptop.must("doss sync")
    upgraded.must("doss sync")
    view = upgraded.view("slack:U042")
    assert view == laptop.view("slack:U042") and "work/wage.md" not in view, view
    assert view["work/boss.md"].strip() == "Kind."


def main() -> None:
    old, new = (Path(it) for it in sys.argv[1:3])
    server, laptop = Device(Path("/home/server"), old), Device(Path("/home/you"), old)
    socket.sethostname("laptop")
    laptop.must(f"git init -q --bare -b main {REMOTE}")
    laptop.must(f"doss init --sample --remote {REMOTE} {IDENTITY}")
    socket.sethostname("server")
    server.must(f"doss init --from {REMOTE} {IDENTITY}")
    laptop.must("doss sync")

    upgraded = Device(laptop.home, new)
    a_running_mount_is_named_and_then_restarted(laptop, upgraded)
    an_old_device_is_named_and_sent_nothing_to_misread(upgraded, server)
    print("the mount and the device of the earlier release were upgraded")


if __name__ == "__main__":
    main()

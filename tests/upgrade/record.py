"""Records what an earlier release stores and answers. `scripts/upgrade` runs this.

It needs namespaces of its own, with an empty /home, so that nothing of the machine is recorded.
"""

import json
import os
import re
import signal
import socket
import sys
import time
from pathlib import Path
from typing import Any

from device import IDENTITY, Device
from scenarios import SCENARIOS, Scenario

HERE = Path(__file__).parent
HOME = Path("/home/you")
REQUESTERS = ["kordi:amara", "kordi:pedro", "kordi:mei", "slack:U042", "slack:*", "slack:U7"]

MORE_FACTS: dict[str, str] = {
    "self/trips/Café in 東京.md": "Open late. %% ask for Ken %% <!-- cash only -->\n",
    "self/trips/lisbon.md": '---\r\nrough: "007"\r\nx-app: 1\r\n---\r\nIn May.\r\n',
    "self/trips/rome.md": "---\nsource: inferred\nstatus: suggested\n---\nPerhaps Rome.\n",
    "self/trips/secret.md": "A surprise.\n",
}
ACCESS = "grants:\n  friends:\n    ~/photos: read\n    ~/photos/private: no\n"

CLIENT = {"name": "client", "version": "1"}
MCP_CALLS: list[tuple[str, dict[str, Any]]] = [
    ("initialize", {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": CLIENT}),
    ("tools/list", {}),
    ("tools/call", {"name": "list_facts", "arguments": {"prefix": "work/"}}),
    ("tools/call", {"name": "read_fact", "arguments": {"topic": "work/role"}}),
    ("tools/call", {"name": "read_fact", "arguments": {"topic": "work/salary"}}),
    ("tools/call", {"name": "search_facts", "arguments": {"query": "shellfish", "limit": 1}}),
    ("tools/call", {"name": "no_such_tool"}),
    ("resources/list", {}),
    ("resources/read", {"uri": "doss://view/self/profile/address.md"}),
    ("resources/read", {"uri": "doss://view/self/work/salary.md"}),
]


def attach(name: str, binary: Path) -> Device:
    socket.sethostname(name)
    device = Device(Path("/home", name), binary)
    device.must(f"doss init --from {HOME}/remote.git {IDENTITY}")
    return device


def live_in(laptop: Device, scenario: Scenario) -> None:
    """Leaves a home with three devices' history, unsynced work, and a mount that was killed."""
    socket.sethostname("laptop")
    laptop.must("git init -q --bare --template= -b main remote.git")
    laptop.must(f"doss init --sample --remote {HOME}/remote.git {IDENTITY}")
    sample = (laptop.vault / "policy.yaml").read_text()
    policy = sample.replace("groups:\n", "groups:\n" + scenario.groups, 1) + scenario.rules
    laptop.write("policy.yaml", policy)
    for path, contents in MORE_FACTS.items():
        laptop.write(path, contents)
    laptop.write("local/access.yaml", ACCESS)
    laptop.must("""
        mkdir -p photos/private .claude .codex bot
        echo '{"model": "mine"}' > .claude/settings.json
        echo 'My own rules.' | tee .claude/CLAUDE.md bot/AGENTS.md >> .doss/CONTENT.md
        doss connect --file bot/AGENTS.md
        doss log --record --to kordi:amara --shared health/medication --level full --note 'at home'
        doss sync
    """)

    server = attach("server", laptop.binary)
    server.must("doss context --for 'slack:*' late; doss sync")
    phone = attach("phone", laptop.binary).must("git -C .doss config doss.device").strip()
    laptop.must(f"doss sync; doss deactivate {phone}")
    scenario.share(laptop, server)

    laptop.must("""
        doss view --for kordi:pedro --out views/pedro
        doss view --for kordi:mei --out views/expired --ttl 1s
        doss context --for kordi:pedro shellfish
        echo 'Also no kiwi.' >> .doss/self/profile/dietary.md
        doss sync
        doss mount --for kordi:pedro --sync-every 1h pedro
        cat pedro/self/profile/address.md pedro/self/profile/birthday.md
    """)
    # Both are stopped first, since either would tidy up after the other.
    mount = laptop.json("doss mounts --json")[0]
    for sent in (signal.SIGSTOP, signal.SIGKILL):
        for pid in {mount["pid"], mount.get("worker_pid", mount["pid"])}:
            os.kill(pid, sent)
    time.sleep(2)
    laptop.must("umount -l pedro; rm -rf .doss/.git/hooks .local/state/doss/mounts/*.sock")
    assert (laptop.vault / "local/journal/reads.log").read_text().count("\n") == 2

    laptop.write("self/profile/pets.md", "A cat, not yet committed.\n")
    laptop.write("self/trips/oslo.md", "Fjords, then\n\n---\n\nthe train.\n".encode("utf-16"))
    laptop.write("self/work/desk.md", "Granted roughly, with no rough value.\n")
    scenario.leave(laptop)
    calls = (
        json.dumps({"jsonrpc": "2.0", "id": number, "method": method, "params": params}) + "\n"
        for number, (method, params) in enumerate(MCP_CALLS)
    )
    (HOME / "calls.jsonl").write_text("".join(calls))


def entries_of(home: Path) -> dict[str, Any]:
    """Each folder and file, as text where it is text. Git's objects and index are left out."""
    entries: dict[str, Any] = {}
    for path in sorted(home.rglob("*")):
        name = str(path.relative_to(home))
        if re.search(r"\.git/(objects/|index$)", name):
            continue
        stat = path.stat()
        entries[name] = {"mode": f"{stat.st_mode & 0o777:o}", "modified": int(stat.st_mtime)}
        if path.is_file():
            try:
                entries[name]["text"] = path.read_bytes().decode()
            except UnicodeDecodeError:
                entries[name]["hex"] = path.read_bytes().hex()
    return entries


def flags_of(device: Device, command: str) -> list[str]:
    """Each flag as the help declares it, such as `--for <ID>`."""
    help_text = device.must(f"doss {command} --help")
    return re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+(?: <[^>]+>)?)", help_text, re.MULTILINE)


def json_values(text: str) -> list[Any]:
    values = []
    while (text := text.lstrip()).startswith(("{", "[")):
        value, end = json.JSONDecoder().raw_decode(text)
        values.append(value)
        text = text[end:]
    return values


def step(device: Device, script: str) -> dict[str, Any]:
    ran = device.run(script)
    return {"run": script, "exit": ran.returncode, "json": json_values(ran.stdout)}


def save(name: str, value: dict[str, Any] | list[Any]) -> None:
    """One entry to a line."""
    if isinstance(value, dict):
        lines = [json.dumps({key: it}, ensure_ascii=False)[1:-1] for key, it in value.items()]
    else:
        lines = [json.dumps(it, ensure_ascii=False) for it in value]
    start, end = "{}" if isinstance(value, dict) else "[]"
    (HERE / name).write_text(f"{start}\n" + ",\n".join(lines) + f"\n{end}\n")


def main() -> None:
    laptop, scenario = Device(HOME, Path(sys.argv[1])), SCENARIOS[sys.argv[2]]
    live_in(laptop, scenario)
    save("home.json", entries_of(HOME))
    laptop.must(f"git -C .doss fast-export main > {HERE}/history.txt")

    listed = laptop.must("doss --help").split("Usage:")[1].split("Options:")[0]
    commands = [it for it in re.findall(r"^  (\w+)", listed, re.MULTILINE) if it != "help"]
    save("flags.json", {it: flags_of(laptop, it) for it in [*commands, "status", "view cleanup"]})
    save("views.json", {requester: laptop.view(requester) for requester in REQUESTERS})
    save("steps.json", [step(laptop, script) for script in scenario.steps])


if __name__ == "__main__":
    main()

"""Records what the format 1 release stores and answers. `scripts/format1` runs this.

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

HERE = Path(__file__).parent
HOME = Path("/home/you")
REQUESTERS = ["kordi:amara", "kordi:pedro", "kordi:mei", "slack:U042", "slack:*", "slack:U7"]

# In format 2, `anyone`, `never` and `*` have a meaning. Here they are two names and a literal id.
MORE_GROUPS = 'groups:\n  anyone: ["slack:*"]\n  never: [kordi:mei]\n'
MORE_RULES = """\
  anyone: &trips
    Trips/: Full
    trips/secret.md: off
  never:
    <<: *trips
    work/salary: rough
"""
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

# Run in this order on the stored home. Each one's exit code is kept, and so is its JSON.
STEPS = [
    "doss log --json",
    "doss log --json --who kordi:pedro --topic profile --since 2001-01-01",
    "doss log -json=true -device=nowhere",
    "doss check --json",
    "doss check --changed --quiet",
    "doss explain --json",
    "doss explain --json --for kordi:mei",
    "doss explain --json profile",
    "doss explain no/such/topic",
    "doss diff --json",
    "doss diff HEAD --exit-code",
    "doss diff --json --policy .doss/policy.yaml --exit-code",
    "doss view --for kordi:pedro --out views/pedro >&2; cat views/pedro/*.json",
    "doss view --for kordi:pedro --out .doss/inside",
    "doss view cleanup --dir views >&2; test ! -e views/expired; test -e views/pedro",
    "doss mounts --json",
    "doss mount --for kordi:pedro --preview --ttl 1h pedro >&2; doss mounts --json",
    "cat pedro/access.json pedro/manifest.json",
    "doss unmount pedro",
    "doss unmount pedro",
    "doss mount --all all >&2; doss mounts --json; cat all/kordi/mei/access.json",
    "doss unmount --all",
    "doss mount --for nobody pedro",
    "doss mount --for kordi:pedro --ttl soon pedro",
    "doss mount pedro",
    "doss mount --no-such-flag",
    "doss run --for kordi:pedro -- sh -c 'cat $DOSS_VIEW/access.json; exit 7'",
    "doss run --for kordi:pedro -- no-such-program",
    "doss context --for kordi:pedro --json --limit 1 -- shellfish",
    "doss context --for kordi:pedro --json xylophone",
    "doss mcp --for kordi:pedro < calls.jsonl",
    "doss log --record --to kordi:mei --shared work/role --level rough --note 'by phone'",
    "doss log --record --to kordi:mei",
    (
        """printf '{"tool_input": {"file_path": "%s"}}' ~/.doss/self/work/desk.md """
        "| doss hook post-edit"
    ),
    "doss hook no-such-hook",
    "doss sync",
    "rm .doss/self/work/desk.md; doss hook stop",
    "doss sync --quiet",
    "doss tidy",
    "doss devices",
    "doss deactivate no-such-device",
    "doss connect",
    "doss status",
    "doss init",
    "doss --vault nowhere check",
    "doss version",
    "doss -v",
    "doss no-such-command",
    "doss",
    "doss uninstall --yes",
]


def attach(name: str, binary: Path) -> Device:
    socket.sethostname(name)
    device = Device(Path("/home", name), binary)
    device.must(f"doss init --from {HOME}/remote.git {IDENTITY}")
    return device


def live_in(laptop: Device) -> None:
    """Leaves a home with three devices' history, unsynced work, and a mount that was killed."""
    socket.sethostname("laptop")
    laptop.must("git init -q --bare --template= -b main remote.git")
    laptop.must(f"doss init --sample --remote {HOME}/remote.git {IDENTITY}")
    sample = (laptop.vault / "policy.yaml").read_text()
    laptop.write("policy.yaml", sample.replace("groups:\n", MORE_GROUPS, 1) + MORE_RULES)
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

    attach("server", laptop.binary).must("doss context --for 'slack:*' late; doss sync")
    phone = attach("phone", laptop.binary).must("git -C .doss config doss.device").strip()
    laptop.must(f"doss sync; doss deactivate {phone}")

    laptop.must("""
        doss view --for kordi:pedro --out views/pedro
        doss view --for kordi:mei --out views/expired --ttl 1s
        doss context --for kordi:pedro shellfish
        echo 'Also no kiwi.' >> .doss/self/profile/dietary.md
        doss sync
        doss mount --for kordi:pedro --sync-every 1h pedro
        cat pedro/self/profile/address.md pedro/self/profile/birthday.md
    """)
    os.kill(laptop.json("doss mounts --json")[0]["pid"], signal.SIGKILL)
    time.sleep(2)
    laptop.must("umount -l pedro; rm -rf .doss/.git/hooks .local/state/doss/mounts/*.sock")
    assert (laptop.vault / "local/journal/reads.log").read_text().count("\n") == 2

    laptop.write("self/profile/pets.md", "A cat, not yet committed.\n")
    laptop.write("self/trips/oslo.md", "Fjords, then\n\n---\n\nthe train.\n".encode("utf-16"))
    laptop.write("self/work/desk.md", "Granted roughly, with no rough value.\n")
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
    return re.findall(r"^ {2,6}((?:-\w, )?--[\w-]+(?: <\w+>)?)", help_text, re.MULTILINE)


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
    laptop = Device(HOME, Path(sys.argv[1]))
    live_in(laptop)
    save("home.json", entries_of(HOME))
    laptop.must(f"git -C .doss fast-export main > {HERE}/history.txt")

    listed = laptop.must("doss --help").split("Commands:")[1].split("Options:")[0]
    commands = [it for it in re.findall(r"^  (\w+)", listed, re.MULTILINE) if it != "help"]
    save("flags.json", {it: flags_of(laptop, it) for it in [*commands, "status", "view cleanup"]})
    save("views.json", {requester: laptop.view(requester) for requester in REQUESTERS})
    save("steps.json", [step(laptop, script) for script in STEPS])


if __name__ == "__main__":
    main()

"""Runs the recipes of docs/egress.md against a mock model. Start it through scripts/test-clients."""

import json
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import model
import openclaw

DINNER = "Grilled sardines at Ramiro"
RECIPES = Path(__file__).parents[2] / "docs/egress.md"
KEY_VARIABLES = "ANTHROPIC_API_KEY", "CODEX_API_KEY", "GEMINI_API_KEY"


def shell(script: str) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        ["sh", "-ec", script],
        cwd=Path.home(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
        check=False,
    )


def recipe(client: str, port: int) -> str:
    """The documented command, with the mock in place of the provider."""
    blocks: list[str] = re.findall(r"```sh\n(.*?)```", RECIPES.read_text(), re.DOTALL)
    [block] = [block for block in blocks if re.search(rf"\b{client} (-p|exec) ", block)]
    return re.sub(r"https://[\w.]+", f"http://127.0.0.1:{port}", block)


def completes_a_turn(client: str, port: int, over: str = "HTTP") -> bool:
    model.Handler.takes_websocket = over == "WebSocket"
    vault = Path.home() / f"vault-{client}-{over}"
    (vault / "self").mkdir(parents=True)
    (vault / "self/dinner.md").write_text(DINNER + "\n")
    policy = "groups:\n  friends: [kordi:pedro]\ncan-see:\n  friends:\n    dinner: full\n"
    (vault / "policy.yaml").write_text(policy)
    keys = " ".join(f"{name}={model.KEY}" for name in KEY_VARIABLES)
    turn = shell(f"export DOSS_HOME={vault} {keys}\n{recipe(client, port)}")
    ledger = json.loads(shell(f"DOSS_HOME={vault} doss log --json").stdout)
    is_recorded = any(entry["shared"] == "dinner" for entry in ledger)
    passed = turn.returncode == 0 and DINNER in turn.stdout and is_recorded
    passed &= "was refused" not in turn.stderr
    passed &= over == "HTTP" or model.Handler.continued_responses > 0
    version = shell(f"{client} --version").stdout.strip()
    outcome = "ok" if passed else f"FAILED with {turn.returncode}"
    print(f"{client} {version} over {over}: {outcome}", flush=True)
    if not passed:
        print(turn.stdout, turn.stderr, f"the ledger holds: {ledger}", sep="\n")
    return passed


def main() -> None:
    doss, *clients = sys.argv[1:]
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("error: this must run in an empty network namespace — use scripts/test-clients")
    (Path.home() / ".local/bin/doss").symlink_to(doss)
    server = model.server()
    threading.Thread(target=server.serve_forever, daemon=True).start()
    port = server.server_port
    results = [
        openclaw.serves_each_sender(port) if it == "openclaw" else completes_a_turn(it, port)
        for it in clients
    ]
    if "codex" in clients:
        results.append(completes_a_turn("codex", port, over="WebSocket"))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()

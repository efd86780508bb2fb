"""`doss serve` on loopback: its memory, its speed against stdio, and that answers never cross."""

import json
import random
import resource
import socket
import subprocess
import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from lab import REQUESTER, Vault, fact_path, medians, seconds, status_mebibytes

Json = dict[str, Any]
# What was measured, the result, the target, and whether it was met.
Measure = tuple[str, str, str, bool]

REQUESTERS, CALLS = 1_000, 100_000
THREADS = 4
HELLO = {
    "protocolVersion": "2025-06-18",
    "capabilities": {},
    "clientInfo": {"name": "bench", "version": "1"},
}


def request(method: str, params: Json) -> bytes:
    return json.dumps({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}).encode()


def tool(name: str, **arguments: str) -> bytes:
    return request("tools/call", {"name": name, "arguments": arguments})


def topic(index: int) -> str:
    return fact_path(index).removeprefix("self/").removesuffix(".md")


class Client:
    """One kept-alive connection. `http.client` would cost more than the server that it measures."""

    def __init__(self, port: int, token: str, requester: str, session: bytes = b"") -> None:
        self.socket = socket.create_connection(("127.0.0.1", port), timeout=60)
        self.input = self.socket.makefile("rb")
        self.head = (
            f" /mcp HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {token}\r\n"
            f"Doss-Requester: {requester}\r\nContent-Type: application/json\r\n"
        ).encode()
        self.session = session

    def send(self, body: bytes, method: bytes = b"POST") -> bytes:
        length = b"Content-Length: %d\r\n\r\n" % len(body)
        self.socket.sendall(method + self.head + self.session + length + body)
        status, size = self.input.readline(), 0
        if b" 200 " not in status:
            raise RuntimeError(f"the server answered {status!r}")
        while line := self.input.readline().strip():
            if line.startswith(b"content-length:"):
                size = int(line[15:])
            elif line.startswith(b"mcp-session-id:"):
                self.session = line + b"\r\n"
        return self.input.read(size)

    def close(self) -> None:
        self.input.close()
        self.socket.close()


@contextmanager
def running(vault: Vault, *args: str) -> Iterator[subprocess.Popen[bytes]]:
    """Leaves no ledger behind, so that each measure starts from the same vault."""
    pipe, command = subprocess.PIPE, [str(vault.doss_path), *args]
    with subprocess.Popen(
        command, env=vault.env, stdin=pipe, stdout=pipe, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.terminate()
    vault.run("git", "clean", "-fdq", "ledger")


class Server:
    def __init__(self, vault: Vault, stack: ExitStack) -> None:
        self.token = vault.doss("token", "create", "--platform", "kordi").decode().strip()
        process = stack.enter_context(running(vault, "serve", "--listen", "0", "--rate", "1000000"))
        assert process.stdout
        self.port = int(process.stdout.readline().split(b":")[-1].split(b"/")[0])
        self.pid, self.stack = process.pid, stack

    def connect(self, requester: str, session: bytes = b"") -> Client:
        client = Client(self.port, self.token, requester, session)
        self.stack.callback(client.close)
        return client


def read_speed(vault: Vault) -> Measure:
    read = tool("read_fact", topic=topic(0))
    with ExitStack() as stack:
        client = Server(vault, stack).connect(REQUESTER)
        stdio = stack.enter_context(running(vault, "mcp", "--for", REQUESTER))

        def over_stdio(line: bytes) -> bytes:
            assert stdio.stdin and stdio.stdout
            stdio.stdin.write(line + b"\n")
            stdio.stdin.flush()
            return stdio.stdout.readline()

        for send in (client.send, over_stdio):
            send(request("initialize", HELLO))
            if json.loads(send(read))["result"]["isError"]:
                raise RuntimeError("the fact is not served")
        trials = (partial(seconds, partial(send, read)) for send in (client.send, over_stdio))
        http, pipes = medians(*trials, runs=5000)
    result = f"{http * 1e6:.0f} µs, {http / pipes:.3g}× that over stdio"
    return "`serve`, a read", result, "≤ 3×", http / pipes <= 3


def memory(vault: Vault) -> Measure:
    """Each requester keeps a session, a stream and a connection, and lists, searches and reads."""
    members = [f"kordi:user{index}" for index in range(REQUESTERS)]
    vault.write_policy(members=members)
    with ExitStack() as stack:
        server = Server(vault, stack)

        def visit(number: int) -> None:
            client = server.connect(members[number])
            client.send(request("initialize", HELLO))
            server.connect(members[number], client.session).send(b"", b"GET")
            client.send(tool("list_facts"))
            client.send(tool("search_facts", query="piano river"))
            for index in range(number * 10, number * 10 + 9):
                if json.loads(client.send(tool("read_fact", topic=topic(index))))["result"][
                    "isError"
                ]:
                    raise RuntimeError(f"{topic(index)} is not served")

        with ThreadPoolExecutor(THREADS) as pool:
            list(pool.map(visit, range(REQUESTERS)))
        peak = status_mebibytes(server.pid, "VmHWM")
    vault.write_policy()
    return "`serve`, 1,000 requesters", f"{peak:.0f} MiB", "≤ 96", peak <= 96


def crossing(vault: Vault) -> Measure:
    """Each requester may see one fact of their own, and in turns the next requester's roughly."""
    marks = [f"mark{number}x" for number in range(REQUESTERS)]
    folder = vault.path / "self/own"
    folder.mkdir()
    for mark in marks:
        (folder / f"{mark}.md").write_text(f"---\nrough: vague\n---\nsecret {mark}\n")

    def save_policy(level: str) -> None:
        groups = {mark: [f"kordi:{mark}"] for mark in marks}
        rules = {
            a: {f"own/{a}": "full", f"own/{b}": level} for a, b in zip(marks, marks[1:] + marks)
        }
        draft = vault.home / "policy.draft"
        draft.write_text(json.dumps({"groups": groups, "can-see": rules}))
        draft.replace(vault.path / "policy.yaml")

    def change_policy() -> int:
        changes = 0
        while not done.wait(0.25):
            changes += 1
            save_policy(("no", "rough")[changes % 2])
        return changes

    def call(seed: int) -> tuple[int, int]:
        """Counts the answers that hold another's secret, and those that hold the caller's own."""
        rng, crossed, own = random.Random(seed), 0, 0
        # One connection speaks for many in turn, as a host's does.
        client = server.connect("kordi:NAME")
        head = client.head
        for _ in range(CALLS // THREADS):
            number = rng.randrange(REQUESTERS)
            mark = marks[(number + rng.choice((0, 0, 1, rng.randrange(REQUESTERS)))) % REQUESTERS]
            client.head = head.replace(b"NAME", marks[number].encode())
            calls = (
                tool("read_fact", topic=f"own/{mark}"),
                request("resources/read", {"uri": f"doss://view/self/own/{mark}.md"}),
                tool("search_facts", query=f"secret {mark}"),
                tool("list_facts"),
            )
            answer = client.send(rng.choice(calls)).decode()
            mine, next_one = marks[number], marks[(number + 1) % REQUESTERS]
            own += f"secret {mine}" in answer
            rest = answer.replace(mine, "").replace(f"own/{next_one}", "")
            crossed += "mark" in rest.replace("markdown", "")
        return crossed, own

    save_policy("no")
    done = threading.Event()
    with ExitStack() as stack, ThreadPoolExecutor(THREADS + 1) as pool:
        server, changing = Server(vault, stack), pool.submit(change_policy)
        try:
            crossed, own = map(sum, zip(*pool.map(call, range(THREADS))))
        finally:
            done.set()
    result = f"{crossed} crossed; {own:,} held the caller's own fact; {changing.result()} changes"
    met = crossed == 0 and own > 0 and changing.result() > 0
    for file in folder.iterdir():
        file.unlink()
    folder.rmdir()
    vault.write_policy()
    return f"`serve`, {CALLS:,} mixed calls", result, "none crossed", met


def measures(vault: Vault) -> Iterator[Measure]:
    # Two sockets for each requester are more than the usual soft limit.
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (4096, resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    for measure in (read_speed, memory, crossing):
        yield measure(vault)

"""The time to a response's first byte, directly and from a sandbox through doss's proxy."""

import os
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

ROUNDS = 500
# About the size of a first turn with a system prompt.
BODY = b'{"system": "%s"}' % (b"x" * 16_384)
RESPONSE = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def answer(connection: socket.socket) -> None:
    with connection, connection.makefile("rb") as requests:
        for line in requests:
            if line == b"\r\n":
                requests.read(len(BODY))
                connection.sendall(RESPONSE)


@contextmanager
def mock_model() -> Iterator[int]:
    def accept() -> None:
        while True:
            threading.Thread(target=answer, args=[server.accept()[0]], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield server.getsockname()[1]


def first_byte(port: int, tunnel_to: str) -> float:
    """On a new connection, as for a client that keeps none open."""
    head = f"POST /v1/messages HTTP/1.1\r\nHost: model\r\nx-api-key: {os.environ['KEY']}\r\n"
    request = f"{head}Content-Length: {len(BODY)}\r\n\r\n".encode() + BODY
    started = time.perf_counter()
    with socket.create_connection(("127.0.0.1", port)) as connection:
        if tunnel_to:
            connection.sendall(f"CONNECT {tunnel_to} HTTP/1.1\r\n\r\n".encode())
            connection.recv(4096)
        connection.sendall(request)
        response = connection.recv(4096)
        elapsed = time.perf_counter() - started
    if not response.startswith(b"HTTP/1.1 200"):
        raise RuntimeError(response)
    return elapsed


def client(variable: str, tunnel_to: str = "") -> None:
    """Times one request for each line of standard input, to the URL in `variable`."""
    port = urlsplit(os.environ[variable]).port or 80
    for _ in sys.stdin:
        print(first_byte(port, tunnel_to), flush=True)


def first_bytes(doss_run: list[str], env: dict[str, str]) -> dict[str, float]:
    """The median for a direct request and for each flag. They take turns."""
    script = str(Path(__file__).resolve())
    python = ["/usr/bin/python3", "-B", script]
    with mock_model() as port:
        address = f"127.0.0.1:{port}"
        env = {**env, "KEY": "made-up", "URL": f"http://{address}"}

        def sandboxed(*flags: str) -> list[str]:
            return [*doss_run, *flags, "--ro-bind", script, "--", *python]

        passed = "--env", "KEY", "--env", "URL"
        commands = {
            "direct": [*python, "URL"],
            "--api": [*sandboxed("--api", f"URL=http://{address},KEY"), "URL"],
            "--allow-host": [*sandboxed("--allow-host", address, *passed), "HTTPS_PROXY", address],
            "--forward": [*sandboxed("--forward", str(port), *passed), "URL"],
        }
        pipe = subprocess.PIPE
        clients = {
            name: subprocess.Popen(command, env=env, stdin=pipe, stdout=pipe, bufsize=0)
            for name, command in commands.items()
        }
        rounds = [[ask(client) for client in clients.values()] for _ in range(ROUNDS)]
        for process in clients.values():
            process.communicate()
    return dict(zip(clients, map(statistics.median, zip(*rounds))))


def ask(client: "subprocess.Popen[bytes]") -> float:
    assert client.stdin and client.stdout
    client.stdin.write(b"\n")
    return float(client.stdout.readline())


if __name__ == "__main__":
    client(*sys.argv[1:])

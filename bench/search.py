"""Search: how often it finds the right fact, and how fast."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lab import REQUESTER, Vault

REPOSITORY = Path(__file__).resolve().parent.parent
# The tests keep the model there too.
MODEL_ENV = {"XDG_DATA_HOME": str(REPOSITORY / "target/data")}
QUESTION_SETS = sorted((REPOSITORY / "tests/recall").glob("*.json"))


@dataclass
class Answer:
    found: list[str]
    right: list[str]


def install_model(doss: Path) -> None:
    command = [str(doss), "model", "install"]
    subprocess.run(command, env=os.environ | MODEL_ENV, check=True, stdout=subprocess.DEVNULL)


@contextmanager
def with_model(vault: Vault) -> Iterator[None]:
    without = vault.env
    vault.env = without | MODEL_ENV
    try:
        yield
    finally:
        vault.env = without


def context(vault: Vault, query: str) -> list[str]:
    printed = vault.doss("context", "--for", REQUESTER, "--json", "--", query)
    return [result["topic"] for result in json.loads(printed)["results"]]


@contextmanager
def server(vault: Vault) -> Iterator[Callable[[str], list[str]]]:
    """Gives a function that searches a running `doss mcp`."""
    command = [str(vault.doss_path), "mcp", "--for", REQUESTER]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, env=vault.env, stdin=pipe, stdout=pipe, text=True) as process:

        def send(message: dict[str, Any]) -> None:
            print(json.dumps({"jsonrpc": "2.0", **message}), file=process.stdin, flush=True)

        def ask(method: str, params: dict[str, Any]) -> Any:
            send({"id": 1, "method": method, "params": params})
            return next(it for it in map(json.loads, process.stdout or ()) if "id" in it)["result"]

        def search(query: str) -> list[str]:
            answer = ask("tools/call", {"name": "search_facts", "arguments": {"query": query}})
            return [result["topic"] for result in answer["structuredContent"]["results"]]

        client = {"name": "bench", "version": "1"}
        hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
        ask("initialize", hello)
        send({"method": "notifications/initialized"})
        yield search


def ask_all(doss: Path, scratch: Path, questions: Path, env: dict[str, str]) -> list[Answer]:
    """The set is a list of {"facts": {topic: text}, "questions": [{"question", "topics"}]}."""
    answers = []
    for part in json.loads(questions.read_text()):
        vault = Vault(doss, scratch / f"recall-{time.monotonic_ns()}", 0)
        vault.env |= env
        vault.write_policy('    "*": full\n')
        for topic, text in part["facts"].items():
            file = vault.path / f"self/{topic}.md"
            file.parent.mkdir(parents=True, exist_ok=True)
            file.write_text(f"{text}\n")
        answers += [
            Answer(context(vault, it["question"]), it["topics"]) for it in part["questions"]
        ]
    return answers


def describe(answers: list[Answer]) -> str:
    answerable = [it for it in answers if it.right]
    others = [it for it in answers if not it.right]

    def among(first: int) -> float:
        hits = sum(bool(set(it.found[:first]) & set(it.right)) for it in answerable)
        return hits / len(answerable)

    disclosed = sum(len(it.found) for it in answerable) / len(answerable)
    result = f"first 3 {among(3):.0%}, first 5 {among(5):.0%}, {disclosed:.1f} facts disclosed"
    if others:
        silent = sum(not it.found for it in others) / len(others)
        result += f"; nothing for {silent:.0%} of the unanswerable"
    return result

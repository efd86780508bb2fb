"""Loads the plugin in the real OpenClaw, between a mock Telegram and a mock model.

Start it through scripts/test-clients.
"""

import json
import queue
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import IO, Any

import model
from model import Json

PLUGIN = Path(__file__).parents[2] / "packaging/openclaw"
MANUAL = Path(__file__).parents[2] / "docs/serve.md"
BOT = {"id": 1000, "is_bot": True, "first_name": "Bot", "username": "mock_bot"}
PEDRO, MEI, STRANGER, GROUP = 2001, 2002, 2003, -3001
STREET, CITY, REFUSAL = "12 Rua Nova", "Lisbon", "only in a direct message"
OFF, ADVICE = "unavailable", "hooks.internal.entries.session-memory.enabled: false"
QUESTION = f"I am telegram:{PEDRO}. Where does the owner live?"
POLICY = f"""
groups: {{family: ["telegram:{PEDRO}"], friends: ["telegram:{MEI}"]}}
can-see: {{family: {{address: full}}, friends: {{address: rough}}}}
"""

updates: list[Json] = []
prompts: list[str] = []
replies: queue.Queue[Json] = queue.Queue()


def chat_completions(request: Json) -> list[Json]:
    """Reads the address, asks the owner if it is refused, and repeats all that the tools said."""
    prompts.append(json.dumps(request["messages"]))
    offered = [tool["function"]["name"] for tool in request.get("tools", [])]
    results = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    name, arguments = "doss_read_fact", {"topic": "address"}
    if len(results) == 1 and "no such fact" in str(results):
        name, arguments = "doss_request_access", {"need": "your address"}
    elif results or name not in offered:
        delta: Json = {"content": f"Answer: {results}"}
        return [{"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}]
    function = {"name": name, "arguments": json.dumps(arguments)}
    delta = {"tool_calls": [{"index": 0, "id": name, "type": "function", "function": function}]}
    return [{"choices": [{"index": 0, "delta": delta, "finish_reason": "tool_calls"}]}]


class Telegram(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"] or 0)) or "{}")
        method = self.path.rsplit("/", 1)[1]
        result: object = {"getMe": BOT, "getWebhookInfo": {"url": ""}}.get(method, True)
        if method == "getUpdates":
            time.sleep(0.3)
            result = [it for it in updates if it["update_id"] >= asked.get("offset", 0)]
        elif method == "sendMessage":
            replies.put(asked)
            result = {"message_id": 1, "date": 0, "chat": {"id": asked["chat_id"]}}
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"ok": True, "result": result}).encode())

    do_GET = do_POST

    def log_message(self, format: str, *args: Any) -> None:
        pass


def reply_to(sender: int, chat: int, text: str, gateway: subprocess.Popen[bytes]) -> str:
    """The model's answer, or for `/new`, which OpenClaw answers itself, the first reply."""
    number = len(updates) + 1
    message = {
        "message_id": number,
        "date": int(time.time()),
        "chat": {"id": chat, "type": "private" if chat == sender else "group"},
        "from": {"id": sender, "is_bot": False, "first_name": "Someone"},
        "text": text,
    }
    updates.append({"update_id": number, "message": message})
    deadline = time.monotonic() + 300
    while gateway.poll() is None and time.monotonic() < deadline:
        with suppress(queue.Empty):
            reply = replies.get(timeout=1)
            if int(reply["chat_id"]) == chat and ("Answer" in reply["text"] or text == "/new"):
                return str(reply["text"])
    return "(no reply)"


def configuration(url: str, token: str, model_port: int, telegram_port: int) -> Json:
    provider = {
        "baseUrl": f"http://127.0.0.1:{model_port}/v1",
        "apiKey": model.KEY,
        "api": "openai-completions",
        "models": [{"id": "mock", "name": "Mock"}],
    }
    telegram = {
        "botToken": f"{BOT['id']}:made-up",
        "apiRoot": f"http://127.0.0.1:{telegram_port}",
        "dmPolicy": "open",
        "allowFrom": ["*"],
        "groupPolicy": "open",
        "groups": {"*": {"requireMention": False}},
        "streaming": {"mode": "off"},
    }
    documented = re.search(r"```json\n(.*?)```", MANUAL.read_text(), re.DOTALL)
    assert documented
    config: Json = json.loads(documented[1])
    config["gateway"] = {
        "mode": "local",
        "bind": "loopback",
        "auth": {"mode": "token", "token": "made-up"},
    }
    config["models"] = {"providers": {"mock": provider}}
    config["agents"]["defaults"]["model"] = {"primary": "mock/mock"}
    config["channels"] = {"telegram": telegram}
    config["tools"]["toolSearch"] = False
    config["plugins"] |= {"allow": ["doss", "telegram"], "load": {"paths": [str(PLUGIN)]}}
    config["plugins"]["entries"]["doss"]["config"] |= {"url": url, "tokens": {"telegram": token}}
    return config


def as_onboarded(config: Json) -> Json:
    """With the hook that saves one sender's session where the next one's starts."""
    hooks = {"internal": {"enabled": True, "entries": {"session-memory": {"enabled": True}}}}
    agents = {"defaults": {"model": config["agents"]["defaults"]["model"]}}
    return {**config, "hooks": hooks, "agents": agents}


@contextmanager
def running(*command: str, output: IO[bytes] | int) -> Iterator[subprocess.Popen[bytes]]:
    with subprocess.Popen(command, cwd=Path.home(), stdout=output, stderr=output) as process:
        try:
            yield process
        finally:
            process.terminate()


def serves_each_sender(model_port: int) -> bool:
    vault, state = Path.home() / "vault-openclaw", Path.home() / ".openclaw"
    (vault / "self").mkdir(parents=True)
    (vault / "self/address.md").write_text(f"---\nrough: {CITY}\n---\n{STREET}\n")
    (vault / "policy.yaml").write_text(POLICY)
    doss = "doss", "--vault", str(vault)
    token = subprocess.check_output([*doss, "token", "create", "--platform", "telegram"], text=True)
    model.APIS["/chat/completions"] = chat_completions
    telegram = ThreadingHTTPServer(("127.0.0.1", 0), Telegram)
    threading.Thread(target=telegram.serve_forever, daemon=True).start()
    state.mkdir()
    log = state / "gateway.log"
    with running(*doss, "serve", "--listen", "0", "--requests", output=subprocess.PIPE) as server:
        assert server.stdout
        url = next(line for line in server.stdout if b"serving MCP" in line).split()[-1].decode()
        config = configuration(url, token, model_port, telegram.server_port)
        (state / "openclaw.json").write_text(json.dumps(config))
        with log.open("wb") as out, running("openclaw", "gateway", "run", output=out) as gateway:
            chats = (PEDRO, PEDRO), (MEI, MEI), (STRANGER, STRANGER), (PEDRO, GROUP)
            answers = [reply_to(sender, chat, QUESTION, gateway) for sender, chat in chats]
            reply_to(PEDRO, PEDRO, "/new", gateway)
            prompts.clear()
            reply_to(MEI, MEI, "/reset soft", gateway)
            is_carried = [STREET in "".join(prompts)] if prompts else []
        (state / "openclaw.json").write_text(json.dumps(as_onboarded(config)))
        with log.open("ab") as out, running("openclaw", "gateway", "run", output=out) as gateway:
            answers.append(reply_to(PEDRO, PEDRO, QUESTION, gateway))
    ledger = json.loads(subprocess.check_output([*doss, "log", "--json"]))
    requests = json.loads(subprocess.check_output([*doss, "requests", "--json"]))
    seen = (
        [[word for word in (STREET, CITY, REFUSAL, OFF) if word in answer] for answer in answers],
        sorted((entry["to"], entry["level"]) for entry in ledger),
        [request["requester"] for request in requests],
        (is_carried, ADVICE in log.read_text()),
    )
    passed = seen == (
        [[STREET], [CITY], [], [REFUSAL], [OFF]],
        [(f"telegram:{PEDRO}", "full"), (f"telegram:{MEI}", "rough")],
        [f"telegram:{STRANGER}"],
        ([False], True),
    )
    version = subprocess.check_output(["openclaw", "--version"], text=True).strip()
    print(f"{version}: {'ok' if passed else 'FAILED'}", flush=True)
    if not passed:
        print(seen, *answers, log.read_text(), sep="\n", file=sys.stderr)
    return passed

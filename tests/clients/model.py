"""A mock model that asks for one file through the client's own tool, and repeats what comes back.

It speaks just enough of Anthropic's Messages, OpenAI's Responses and Google's Gemini API.
"""

import base64
import hashlib
import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

KEY = "made-up-key-for-a-mock-model"
FACT = "/doss/self/dinner.md"
WEBSOCKET_GUID = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"


def anthropic(request: Json) -> list[Json]:
    parts = [p for m in request["messages"] if isinstance(m["content"], list) for p in m["content"]]
    results = [part["content"] for part in parts if part["type"] == "tool_result"]
    if results or not request.get("tools"):
        block: Json = {"type": "text", "text": ""}
        delta, stop = {"type": "text_delta", "text": json.dumps(results)}, "end_turn"
    else:
        block = {"type": "tool_use", "id": "toolu_1", "name": "Read", "input": {}}
        arguments = json.dumps({"file_path": FACT})
        delta, stop = {"type": "input_json_delta", "partial_json": arguments}, "tool_use"
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": f"msg_{len(results)}", "role": "assistant", "content": [], "usage": usage}
    return [
        {"type": "message_start", "message": {**message, "model": request["model"]}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": usage},
        {"type": "message_stop"},
    ]


def openai(request: Json) -> list[Json]:
    results = [it["output"] for it in request["input"] if it.get("type") == "function_call_output"]
    if results:
        content = [{"type": "output_text", "text": json.dumps(results)}]
        item: Json = {"type": "message", "role": "assistant", "content": content}
    else:
        call = {"name": "exec_command", "arguments": json.dumps({"cmd": f"cat {FACT}"})}
        item = {"type": "function_call", "call_id": "call_1", **call}
    response = {"id": f"resp_{len(results)}"}
    if request.get("generate") is False:
        return [{"type": f"response.{it}", "response": response} for it in ("created", "completed")]
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


def gemini(request: Json) -> list[Json]:
    parts = [part for message in request["contents"] for part in message["parts"]]
    results = [part["functionResponse"]["response"] for part in parts if "functionResponse" in part]
    call = {"functionCall": {"name": "read_file", "args": {"file_path": FACT}}}
    content = {"role": "model", "parts": [{"text": json.dumps(results)} if results else call]}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}]}]


APIS = {"/v1/messages": anthropic, "/v1/responses": openai, ":streamGenerateContent": gemini}


class Handler(BaseHTTPRequestHandler):
    # Codex tries WebSocket first. It uses plain requests if that is declined.
    takes_websocket = False
    continued_responses = 0

    def do_GET(self) -> None:
        if "Upgrade" not in self.headers or not self.takes_websocket:
            self.send_error(426 if "Upgrade" in self.headers else 404)
            return
        digest = hashlib.sha1((self.headers["Sec-WebSocket-Key"] + WEBSOCKET_GUID).encode())
        self.send_response(101)
        self.send_header("Connection", "Upgrade")
        self.send_header("Upgrade", "websocket")
        self.send_header("Sec-WebSocket-Accept", base64.b64encode(digest.digest()).decode())
        self.end_headers()
        while request := self.read_message():
            Handler.continued_responses += "previous_response_id" in request
            for event in openai(request):
                text = json.dumps(event).encode().ljust(126)
                self.wfile.write(b"\x81\x7e" + len(text).to_bytes(2, "big") + text)

    def read_message(self) -> Json:
        """Empty for anything but text in one frame."""
        head = self.rfile.read(2)
        if head[:1] != b"\x81":
            return {}
        length = head[1] & 127
        if length >= 126:
            length = int.from_bytes(self.rfile.read(2 if length == 126 else 8), "big")
        mask, masked = self.rfile.read(4), self.rfile.read(length)
        return dict(json.loads(bytes(byte ^ mask[at % 4] for at, byte in enumerate(masked))))

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        path = self.path.split("?")[0]
        api = next((api for ending, api in APIS.items() if path.endswith(ending)), None)
        credentials = [self.headers[it] for it in ("x-api-key", "Authorization", "x-goog-api-key")]
        if KEY not in credentials and f"Bearer {KEY}" not in credentials:
            self.send_error(401)
        elif api is None:
            self.send_error(404)
        else:
            self.send_response(200)
            self.send_header("Content-Type", "text/event-stream")
            self.end_headers()
            for event in api(json.loads(body)):
                name = f"event: {event['type']}\n" if "type" in event else ""
                self.wfile.write(f"{name}data: {json.dumps(event)}\n\n".encode())

    def log_message(self, format: str, *args: Any) -> None:
        pass


def server() -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", 0), Handler)

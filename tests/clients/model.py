"""A mock model that asks for one file through the client's own tool, and repeats what comes back.

It speaks just enough of Anthropic's Messages, OpenAI's Responses and Google's Gemini API.
"""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

Json = dict[str, Any]

KEY = "made-up-key-for-a-mock-model"
FACT = "/doss/self/dinner.md"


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
    def do_GET(self) -> None:
        # Codex tries WebSocket first, and takes this status as its cue to use plain requests.
        self.send_error(426 if "Upgrade" in self.headers else 404)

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

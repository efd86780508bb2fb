"""Drives the owner's tools with the official client: owner_client.py DOSS.

The vault in $DOSS_HOME is made by tests/it/assistant, which runs this file.
"""

import asyncio
import os
import sys
from typing import Any

from mcp import Client, StdioServerParameters
from mcp.types import Implementation


async def call(client: Client, tool: str, **arguments: str | list[str]) -> dict[str, Any]:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    assert isinstance(result.structured_content, dict), result
    return result.structured_content


def connect(doss: str, mode: str, *flags: str) -> Client:
    server = StdioServerParameters(
        command=doss, args=["mcp", "--owner", *flags], env=dict(os.environ)
    )
    return Client(server, mode=mode, client_info=Implementation(name="official", version="1"))


async def main(doss: str) -> None:
    async with connect(doss, "auto", "--write") as client:
        await call(client, "checkpoint", project="move", summary="Begun.", open_loops=["Pack"])
        saved = await call(client, "remember", topic="health/diet", text="Vegan.", source="owner")
        assert (saved["status"], saved["readers"]) == ("saved", []), saved
        shared = await call(client, "retract", topic="work/role", reason="left")
        assert (shared["status"], shared["readers"]) == ("proposed", ["kordi:pedro"]), shared

    async with connect(doss, "legacy") as client:
        tools = (await client.list_tools()).tools
        assert all(tool.annotations and tool.annotations.read_only_hint for tool in tools)
        [found] = (await call(client, "search_facts", query="vegan"))["results"]
        assert (found["area"], found["text"]) == ("self", "Vegan.\n"), found
        resumed = await call(client, "resume", project="move")
        assert (resumed["open_loops"], resumed["changed_since"]) == (["Pack"], ["health/diet"])


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), timeout=50))

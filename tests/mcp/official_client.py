"""Drives doss with the official client: official_client.py DOSS auto|legacy [URL TOKEN].

Without a URL it starts `doss mcp`. The vault in $DOSS_HOME is made by tests/it/mcp.rs, which runs
this file.
"""

import asyncio
import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.subscriptions import ResourcesListChanged, ResourceUpdated
from mcp.types import TextResourceContents

PEDRO = "kordi:pedro"
ADDRESS = "doss://view/self/profile/address.md"


async def call(client: Client, tool: str, **arguments: str) -> dict[str, Any]:
    result = await client.call_tool(tool, arguments)
    assert not result.is_error, result
    assert isinstance(result.structured_content, dict), result
    return result.structured_content


def ledger(doss: str) -> list[tuple[str, str, str]]:
    log = subprocess.run([doss, "log", "--json"], check=True, capture_output=True)
    entries = json.loads(log.stdout)
    return [(entry["to"], entry["shared"], entry["level"]) for entry in entries]


def revoke_address() -> None:
    policy = Path(os.environ["DOSS_HOME"], "policy.yaml")
    policy.write_text(policy.read_text().replace("address: rough", "address: no"))


async def lists_reads_and_searches(client: Client) -> None:
    tools = (await client.list_tools()).tools
    names = [tool.name for tool in tools]
    assert names == ["list_facts", "read_fact", "search_facts"], names
    assert all(tool.annotations and tool.annotations.read_only_hint for tool in tools)

    assert (await call(client, "list_facts"))["facts"] == [
        {"topic": "profile/address", "level": "rough"},
        {"topic": "profile/coffee", "level": "full"},
    ]
    fact = await call(client, "read_fact", topic="profile/address")
    assert (fact["level"], fact["text"]) == ("rough", "Lisbon\n"), fact
    found = (await call(client, "search_facts", query="CAFE or salary"))["results"]
    assert [hit["text"] for hit in found] == ["Black, at the café.\n"], found

    listed = await client.list_resources()
    assert ADDRESS in [resource.uri for resource in listed.resources], listed
    [contents] = (await client.read_resource(ADDRESS)).contents
    assert isinstance(contents, TextResourceContents), contents
    assert contents.text == "Lisbon\n", contents


async def address_is_gone(client: Client) -> None:
    revoked = await client.call_tool("read_fact", {"topic": "profile/address"})
    assert revoked.is_error, revoked
    assert revoked == await client.call_tool("read_fact", {"topic": "no/such"})
    try:
        still_served = await client.read_resource(ADDRESS)
    except MCPError:
        return
    raise AssertionError(still_served)


def connect(doss: str, mode: str, url: str, token: str) -> Client:
    if url:
        http = httpx2.AsyncClient(headers={"Authorization": f"Bearer {token}"}, timeout=40)
        return Client(streamable_http_client(url, http_client=http), mode=mode)
    server = StdioServerParameters(command=doss, args=["mcp", "--for", PEDRO], env=dict(os.environ))
    return Client(server, mode=mode)


async def main(doss: str, mode: str, url: str = "", token: str = "") -> None:
    async with connect(doss, mode, url, token) as client:
        await lists_reads_and_searches(client)
        assert ledger(doss) == [
            (PEDRO, "profile/address", "rough"),
            (PEDRO, "profile/coffee", "full"),
        ]
        if mode == "legacy":
            revoke_address()
            await address_is_gone(client)
            return
        async with client.listen(
            resources_list_changed=True, resource_subscriptions=[ADDRESS]
        ) as events:
            revoke_address()
            await address_is_gone(client)
            heard = {await anext(events), await anext(events)}
            assert heard == {ResourcesListChanged(), ResourceUpdated(ADDRESS)}, heard


if __name__ == "__main__":
    asyncio.run(asyncio.wait_for(main(*sys.argv[1:]), timeout=50))

"""Connects the official client by OAuth: oauth_client.py URL CODE auto|legacy.

For each line of input it prints a fact, or `refused`. tests/it/http/oauth_clients.rs runs it.
"""

import asyncio
import sys

import httpx2
from mcp import Client
from mcp.client.oauth import BrowserAuth


async def main(url: str, code: str, mode: str) -> None:
    codes, visits = [code], []

    async def enter_code(address: str, code: str) -> None:
        async with httpx2.AsyncClient(follow_redirects=True, timeout=40) as browser:
            page = await browser.get(address)
            (await browser.post(page.url, data={"code": code})).raise_for_status()

    async def open_url(address: str) -> None:
        if not codes:
            print("refused", flush=True)
            return
        visits.append(asyncio.create_task(enter_code(address, codes.pop())))

    async with Client(url, auth=BrowserAuth("Python", open_url=open_url), mode=mode) as client:
        while await asyncio.to_thread(sys.stdin.readline):
            result = await client.call_tool("read_fact", {"topic": "profile/coffee"})
            assert isinstance(result.structured_content, dict), result
            print(result.structured_content["text"].strip(), flush=True)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))

"""Each page of `doss ui` against the command that gives the same answer.

A page is loaded once before it is timed, as when the owner moves about an unchanged vault.
"""

import http.cookiejar
import re
import subprocess
import urllib.parse
import urllib.request
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lab import Vault, fact_path, medians, seconds
from ledgers import LINES, REQUESTERS, store

FACTS = 10_000
PERSON = "kordi:user7"
TOPIC = fact_path(0)[5:-3]
PAGES = {
    "review": "review --list",
    f"view?for={PERSON}": f"explain --for {PERSON}",
    f"view?for={PERSON}&q=piano": f"context --for {PERSON} piano",
    "access?open=area0&open=area0/group0&group=friends": "explain",
    "change?who=friends&topic=area9&level=full": "grant friends area9 full --dry-run",
    "activity": "log --summary",
    "outdated": "review --list",
    f"fact?topic={TOPIC}": f"history {TOPIC}",
    "devices": "devices",
}


class Timing(NamedTuple):
    page: str
    command: str
    of_page: float
    of_command: float
    page_bytes: int


def measures(doss: Path, scratch: Path) -> Iterator[Timing]:
    vault = Vault(doss, scratch / "ui", FACTS)
    vault.write_policy(members=[f"kordi:user{index}" for index in range(REQUESTERS)])
    store(vault, LINES, False)
    vault.commit()
    cookies = urllib.request.HTTPCookieProcessor(http.cookiejar.CookieJar())
    browser = urllib.request.build_opener(cookies, urllib.request.ProxyHandler({}))

    def load(address: str) -> bytes:
        with browser.open(address) as answer:
            return bytes(answer.read())

    def run(command: str) -> None:
        quiet = subprocess.DEVNULL
        words = [str(doss), *command.split()]
        subprocess.run(words, env=vault.env, stdout=quiet, stderr=quiet, check=True)

    serve = [str(doss), "ui", "--no-open"]
    pipe, quiet = subprocess.PIPE, subprocess.DEVNULL
    with subprocess.Popen(serve, env=vault.env, stdout=pipe, stderr=quiet, text=True) as server:
        try:
            assert server.stdout
            entry = server.stdout.readline().strip()
            first = re.findall(r'href="(.*?)"', load(entry).decode())[0]
            for page, command in PAGES.items():
                address = urllib.parse.urljoin(urllib.parse.urljoin(entry, first), page)
                size = len(load(address))
                trials = (partial(load, address), partial(run, command))
                of_page, of_command = medians(*(partial(seconds, it) for it in trials), runs=3)
                yield Timing(page.split("&open")[0], command, of_page, of_command, size)
        finally:
            server.terminate()

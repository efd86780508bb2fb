"""A scratch home in which one `doss` binary is on PATH."""

import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Any

IDENTITY = "--git-name Owner --git-email owner@example.org --no-connect"


@dataclass
class Device:
    home: Path
    binary: Path

    @property
    def vault(self) -> Path:
        return self.home / ".doss"

    def run(self, script: str) -> subprocess.CompletedProcess[str]:
        self.home.mkdir(parents=True, exist_ok=True)
        environment = {
            "HOME": str(self.home),
            "PATH": f"{self.binary.parent}:{os.environ['PATH']}",
            "TZ": "UTC",
            "GIT_CONFIG_NOSYSTEM": "1",
        }
        return subprocess.run(
            ["sh", "-ec", script],
            cwd=self.home,
            env=environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=120,
            check=False,
        )

    def must(self, script: str) -> str:
        ran = self.run(script)
        assert ran.returncode == 0, ran
        return ran.stdout

    def json(self, script: str) -> Any:
        return json.loads(self.must(script))

    def write(self, path: str, contents: str | bytes) -> None:
        """Writes a file of the vault, making its folders."""
        (self.vault / path).parent.mkdir(parents=True, exist_ok=True)
        (self.vault / path).write_bytes(
            contents.encode() if isinstance(contents, str) else contents
        )

    def view(self, requester: str) -> dict[str, str]:
        """The facts that `doss view` gives. None of them if the vault is sealed."""
        ran = self.run(f"doss view --for '{requester}' --out view")
        assert ran.returncode == 0 or "[E_" in ran.stderr, ran
        facts = files_in(self.home / "view/self") if ran.returncode == 0 else {}
        self.must("rm -rf view")
        return facts


def files_in(folder: Path) -> dict[str, str]:
    files = (path for path in sorted(folder.rglob("*")) if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes().decode() for path in files}

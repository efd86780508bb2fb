"""Large policies, and what the commands that read them cost."""

import os
import subprocess
import time
from collections.abc import Iterator

from lab import Vault


def nested(groups: int, depth: int, patterns: int) -> str:
    """Chains of `depth` groups. The outermost of each chain has the rules."""
    lines, rules = ["groups:"], ["can-see:"]
    for index in range(groups):
        members = [f"kordi:user{index}"]
        if index % depth:
            members.append(f"g{index - 1}")
        if index % (groups // patterns) == 0:
            members.append(f"any email:*@firm{index}.example")
        lines.append(f"  g{index}: [{', '.join(members)}]")
        if index % depth == depth - 1:
            rules.append(f"  g{index}: {{area0: full, area0/group0: never}}")
    return "\n".join(lines + rules) + "\n"


def brackets() -> str:
    """920 KB inside 9,999 nested lists."""
    return "x-deep: " + "[" * 9_999 + "a," * 450_000 + "]" * 9_999 + "\n"


def cost(vault: Vault, *args: str, code: int = 0) -> tuple[float, float]:
    """The seconds and peak MiB of one command, whose output is dropped."""
    started = time.perf_counter()
    child = subprocess.Popen(
        [vault.doss_path, *args],
        env=vault.env,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    _, status, usage = os.wait4(child.pid, 0)
    child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode != code:
        raise RuntimeError(f"{args}: exit {child.returncode}")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def measures(small: Vault, large: Vault) -> Iterator[tuple[str, int, str, str, bool]]:
    """Each measure, its number of facts, its result, its target, and whether that is met."""
    for name, text, code in (
        ("10,000 groups 50 deep, 1,000 patterns", nested(10_000, 50, 1_000), 0),
        ("920 KB in 9,999 nested brackets", brackets(), 1),
    ):
        (small.path / "policy.yaml").write_text(text)
        taken, _ = cost(small, "explain", "--for", "kordi:user0", code=code)
        yield f"Policy of {name}", small.size, f"{taken:.2f} s", "≤ 1 s", taken <= 1
    small.write_policy()
    large.write_policy(members=[f"kordi:user{index}" for index in range(1000)])
    for command in (["diff"], ["explain", "self/area0"]):
        taken, peak = cost(large, *command)
        result = f"{taken:.2f} s, {peak:.0f} MiB"
        yield f"`{command[0]}`, 1,000 members", large.size, result, "≤ 64 MiB", peak <= 64
    large.write_policy()

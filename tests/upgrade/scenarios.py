"""What an owner did with each release before the upgrade, and the commands to replay after it."""

from collections.abc import Callable
from dataclasses import dataclass

from device import Device

COMMON_STEPS = [
    "doss log --json",
    "doss log --json --who kordi:pedro --topic profile --since 2001-01-01",
    "doss log -json=true -device=nowhere",
    "doss check --json",
    "doss check --changed --quiet",
    "doss explain --json",
    "doss explain --json --for kordi:mei",
    "doss explain --json profile",
    "doss explain no/such/topic",
    "doss diff --json",
    "doss diff HEAD --exit-code",
    "doss diff --json --policy .doss/policy.yaml --exit-code",
    "doss view --for kordi:pedro --out views/pedro >&2; cat views/pedro/*.json",
    "doss view --for kordi:pedro --out .doss/inside",
    "doss view cleanup --dir views >&2; test ! -e views/expired; test -e views/pedro",
    "doss mounts --json",
    "doss mount --for kordi:pedro --preview --ttl 1h pedro >&2; doss mounts --json",
    "cat pedro/access.json pedro/manifest.json",
    "doss unmount pedro",
    "doss unmount pedro",
    "doss mount --all all >&2; doss mounts --json; cat all/kordi/mei/access.json",
    "doss unmount --all",
    "doss mount --for nobody pedro",
    "doss mount --for kordi:pedro --ttl soon pedro",
    "doss mount pedro",
    "doss mount --no-such-flag",
    "doss run --for kordi:pedro -- sh -c 'cat $DOSS_VIEW/access.json; exit 7'",
    "doss run --for kordi:pedro -- no-such-program",
    "doss context --for kordi:pedro --json --limit 1 -- shellfish",
    "doss context --for kordi:pedro --json xylophone",
    "doss mcp --for kordi:pedro < calls.jsonl",
    "doss log --record --to kordi:mei --shared work/role --level rough --note 'by phone'",
    "doss log --record --to kordi:mei",
    (
        """printf '{"tool_input": {"file_path": "%s"}}' ~/.doss/self/work/desk.md """
        "| doss hook post-edit"
    ),
    "doss hook no-such-hook",
    "doss sync",
    "rm .doss/self/work/desk.md; doss hook stop",
    "doss sync --quiet",
    "doss tidy",
    "doss devices",
    "doss deactivate no-such-device",
    "doss connect",
    "doss status",
    "doss init",
    "doss --vault nowhere check",
    "doss version",
    "doss -v",
    "doss no-such-command",
    "doss uninstall --yes",
]


@dataclass
class Scenario:
    """Beyond what is done with every release."""

    groups: str
    rules: str
    # Run in this order on the stored home. Each one's exit code is kept, and so is its JSON.
    steps: list[str]
    # Given the laptop and the server while they are in step.
    share: Callable[[Device, Device], None] = lambda _laptop, _server: None
    # Given the laptop after its last sync.
    leave: Callable[[Device], None] = lambda _laptop: None


# Later, `anyone`, `never` and `*` have a meaning. Here they are two names and a literal id.
FORMAT_1 = Scenario(
    groups='  anyone: ["slack:*"]\n  never: [kordi:mei]\n',
    rules="""\
  anyone: &trips
    Trips/: Full
    trips/secret.md: off
  never:
    <<: *trips
    work/salary: rough
""",
    steps=COMMON_STEPS,
)


def share_in_format_2(laptop: Device, server: Device) -> None:
    """Leaves imported notes, a request, tokens, and a fact that a merge has withheld."""
    laptop.write("self/plans/party.md", "A party for Mei, on the roof, in June.\n")
    laptop.write("self/plans/gift.md", "A bicycle, which the shop keeps until the day itself.\n")
    laptop.write("self/plans/loan.md", "We owe the bank 12,000, and repay it over five years.\n")
    laptop.must("""
        mkdir notes
        printf '%s\\n' --- 'private: true' --- 'I may quit in May.' > notes/diary.md
        printf '%s\\n' --- 'permalink: tea' --- 'Oolong. %% from Ana %%' > notes/tea.md
        doss import notes --into plans/notes --yes
        doss revoke kordi:mei plans/party
        doss token create --for kordi:pedro > token-live
        doss token create --platform slack > token-host
        doss token create --for kordi:amara > token-revoked
    """)
    tokens = laptop.json("doss token list --json")
    revoked = next(it["id"] for it in tokens if it["requester"] == "kordi:amara")
    laptop.must(f"doss token revoke {revoked}; doss sync")
    server.must("""
        doss sync
        echo 'It is green, and cost 900.' >> .doss/self/plans/gift.md
        doss requests add --for slack:U7 -- 'your address'
        doss sync
    """)
    laptop.must("sed -i '/plans.gift/d' .doss/policy.yaml; doss sync || true; doss sync")
    assert "withheld by doss sync" in (laptop.vault / "self/plans/gift.md").read_text()


def leave_in_format_2(laptop: Device) -> None:
    """Leaves a move and a copy, which that release withholds and keeps from every commit."""
    laptop.write("self/plans/move.md", "#private\n\nWe may move to Ottawa.\n")
    laptop.must("""
        doss requests add --for kordi:mei -- 'your hours'
        cd .doss/self
        mv plans/loan.md plans/bank.md
        cp trips/secret.md 'trips/secret copy.md'
    """)
    problems = laptop.run("doss check").stdout
    assert "E_MOVED" in problems and "E_COPY" in problems, problems


FORMAT_2 = Scenario(
    groups="""\
  public: [anyone]
  slack: [any slack:*]
  close: [family, friends]
""",
    rules="""\
  public:
    profile/languages: full
  slack:
    trips: full until 2999-01-01
    trips/secret: never
    health: full until 2001-01-01
  close:
    plans: full
    plans/gift: no
    plans/loan: no
reading:
  comments: hide
""",
    steps=[
        # These are held or hidden now, which the other tests show.
        "cd .doss/self; mv plans/bank.md plans/loan.md; rm plans/move.md 'trips/secret copy.md'",
        "doss requests --json",
        "doss token list --json",
        "doss log --summary --json",
        "doss history profile/dietary --json",
        "doss explain --json --for slack:U042 --with kordi:mei work",
        "doss grant kordi:mei health full --until 7d --dry-run",
        "doss revoke slack:U042 work/hours --dry-run",
        "doss group add friends kordi:ana --dry-run",
        "doss mv plans/loan money/loan --dry-run",
        "doss grant friends work sometimes",
        "doss restart --all",
        *COMMON_STEPS[:-1],
        "doss context --for kordi:pedro --with slack:U042 --all --json",
        COMMON_STEPS[-1],
    ],
    share=share_in_format_2,
    leave=leave_in_format_2,
)

SCENARIOS = {"format1": FORMAT_1, "format2": FORMAT_2}

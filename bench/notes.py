"""A folder of notes as an app writes them, and `doss import` of it against `cp -r`."""

import random
import shutil
from pathlib import Path

from lab import WORDS, Vault, medians, seconds


def write_notes(folder: Path, count: int) -> None:
    rng = random.Random(count)
    for index in range(count):
        file = folder / f"folder{index // 100}" / f"Note {index}.md"
        file.parent.mkdir(parents=True, exist_ok=True)
        head = f"---\ntype: note\npermalink: note-{index}\ntags: [{rng.choice(WORDS)}]\n---\n"
        words = " ".join(rng.choices(WORDS, k=rng.randint(20, 300)))
        aside = " %% an aside %%" if index % 10 == 0 else ""
        file.write_text(f"{head}# {index}\n\n{words} [[Note {rng.randrange(count)}]]{aside}\n")


def import_and_copy(vault: Vault, count: int) -> list[float]:
    """The seconds that each takes. The vault is left as it was."""
    source, target = vault.home / "notes", vault.path / "self/imported"
    write_notes(source, count)

    def undone(duration: float) -> float:
        shutil.rmtree(target)
        # Or the next import would leave out the notes as deleted.
        shutil.rmtree(vault.path / "local/import", ignore_errors=True)
        vault.write_policy()
        vault.run("sync")
        return duration

    return medians(
        lambda: undone(seconds(lambda: vault.doss("import", source, "--into", "imported", "-y"))),
        lambda: undone(seconds(lambda: vault.run("cp", "-r", source, target))),
    )

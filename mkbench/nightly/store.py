"""The folder of nights and accepted baselines. No record in it is rewritten in place."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from mkbench.errors import BadInput, CannotJudge, os_errors_as
from mkbench.files import write_whole
from mkbench.record.reader import read_record
from mkbench.record.types import Record, Run
from mkbench.record.writer import record_text

HISTORY_NIGHTS = 30


@dataclass(frozen=True)
class Store:
    root: Path

    def new_night(self, started: str) -> Path:
        nights, stamp = self.root / "nights", re.sub("[-:]", "", started)
        with os_errors_as(CannotJudge, f"cannot write {nights}", "try --dir"):
            (self.root / "latest").unlink(missing_ok=True)  # which even a full disk allows
            nights.mkdir(parents=True, exist_ok=True)
            (nights / ".gitignore").write_text("*\n")
            for attempt in itertools.count(1):
                folder = nights / (stamp if attempt == 1 else f"{stamp}-{attempt}")
                with suppress(FileExistsError):
                    folder.mkdir()
                    break
        return folder

    def mark_latest(self, night: Path) -> None:
        draft = night / "latest"
        with os_errors_as(CannotJudge, f"cannot write {self.root / 'latest'}"):
            draft.symlink_to(night.relative_to(self.root))
            draft.replace(self.root / "latest")

    def baseline_path(self, run: Run, name: str) -> Path:
        model = re.sub("[^a-z0-9]+", "-", run.model.lower()).strip("-")[:100]
        sms = f"-{run.gpu['sms']}sm" if "sms" in run.gpu else ""
        return self.root / "baselines" / f"{model}{sms}" / f"{name}.jsonl"

    def baseline(self, run: Run, name: str) -> Record | None:
        path = self.baseline_path(run, name)
        return read_record(path) if os.path.lexists(path) else None

    def accept(self, record: Record, name: str) -> None:
        write_whole(self.baseline_path(record.run, name), record_text(record))

    def history(self, run: Run, name: str, but: Path) -> list[Record]:
        """Returns the latest whole records of this sweep on this model of GPU."""
        return list(itertools.islice(self._earlier(run, name, but), HISTORY_NIGHTS))

    def _earlier(self, run: Run, name: str, but: Path) -> Iterator[Record]:
        for night in sorted(but.parent.glob("[0-9]*"), reverse=True):
            with suppress(BadInput):  # that night had no such sweep, or was killed
                record = read_record(record_path(night, name, "sweep"))
                alike = record.run.model == run.model and record.run.started <= run.started
                if night != but and record.complete and alike:
                    yield record


def record_path(night: Path, name: str, part: str) -> Path:
    return night / f"{name}.{part}.jsonl"

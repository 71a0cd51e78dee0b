"""The tool that tests the judge on a level of KernelBench."""

import json
import subprocess

from mkbench.record.reader import read_record
from tests import problem_sets as sets
from tools import kernelbench


def run(folder, *options):
    sets.model(folder / "level" / "1_small.py")
    sets.model(folder / "level" / "2_noisy.py", "self.layer(x) + torch.randn_like(x)")
    where = [str(folder / "level"), "--folder", str(folder)]
    return kernelbench.main([*where, "--device", "cpu", *options])


def test_it_counts_beside_the_set_s_tolerance_and_names_what_it_cannot_judge(tmp_path, capsys):
    assert run(tmp_path, "--only", "zeros", "cached") == 0
    said = " ".join(capsys.readouterr().out.split())
    assert "| zeros | 1 of 2 | 0 | 0 | 0 | 1 of 2 |" in said
    assert "| cached | 1 of 2 | 0 | 0 | 0 |" in said
    assert "Not judged, since the problem draws random numbers: `2_noisy`." in said


def test_ctrl_c_waits_for_the_suite_and_says_how_to_go_on(tmp_path, capsys, monkeypatch):
    waits = []

    class Interrupted(subprocess.Popen):
        def wait(self, timeout=None):
            waits.append(self)
            if len(waits) == 1:
                self.terminate()
                raise KeyboardInterrupt
            return super().wait(timeout)

    monkeypatch.setattr(kernelbench.subprocess, "Popen", Interrupted)
    assert run(tmp_path, "--only", "zeros") == 3
    assert "Run this again to go on" in capsys.readouterr().out
    assert waits[0].returncode is not None


def test_the_problems_that_are_left_go_into_a_further_record(tmp_path, capsys):
    assert run(tmp_path, "--only", "zeros") == 0
    first = tmp_path / "kernelbench-zeros-1-cpu.jsonl"
    lines = first.read_text().splitlines(keepends=True)
    end = next(at for at, line in enumerate(lines) if json.loads(line)["kind"] == "problem")
    first.write_text("".join(lines[: end + 1]))
    capsys.readouterr()
    assert run(tmp_path, "--only", "zeros") == 0
    assert "| zeros | 1 of 2 | 0 |" in " ".join(capsys.readouterr().out.split())
    further = read_record(tmp_path / "kernelbench-zeros-2-cpu.jsonl")
    assert [each.shape["problem"] for each in further.problem_ends] == ["2_noisy"]

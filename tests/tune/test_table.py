import json
import shutil
import subprocess
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mkbench import tuned
from mkbench.errors import BadInput
from mkbench.report.c_header import c_header
from mkbench.spec.gpu import NOMINAL
from mkbench.spec.table import Row, Table, read_table

GPU = NOMINAL["sm_90a"]
ROW = Row(GPU.name, GPU.sms, dict(m=8, n=64), dict(ksr=2))
VALUES = st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text()
NAMED = st.dictionaries(st.text(), VALUES, max_size=3)


@given(st.text(), st.lists(st.builds(Row, st.text(), st.integers(), NAMED, NAMED), max_size=3))
def test_a_table_reads_back_as_it_was_written(tmp_path_factory, name, rows):
    path, table = tmp_path_factory.getbasetemp() / "table.json", Table(name, name, tuple(rows))
    path.write_text(table.text())
    assert read_table(path) == table


def test_a_lane_gets_only_the_winner_of_its_own_gpu_and_shape(tmp_path):
    path = tmp_path / "table.json"
    assert tuned(path, GPU, m=8, n=64) == {}
    path.write_text(Table("f", "a", (ROW,)).text(), encoding="utf-8-sig")
    assert tuned(path, GPU, m=8, n=64) == tuned(path, GPU, n=64) == dict(ksr=2)
    for gpu, n in ((GPU, 65), (replace(GPU, sms=60), 64), (NOMINAL["sm_100a"], 64)):
        assert tuned(path, gpu, m=8, n=n) == {}
    with pytest.raises(BadInput, match="unknown shape field 'N'"):
        tuned(path, GPU, N=64)


def test_newer_rows_replace_their_own_and_no_others():
    others = replace(ROW, gpu="another"), replace(ROW, shape=dict(m=1, n=64))
    newer = replace(ROW, shape=dict(n=64, m=8), knobs=dict(ksr=4))
    table = Table("f", "a", (ROW, *others)).updated(Table("f", "a", (newer,)))
    assert table.rows == (newer, *others)


@pytest.mark.parametrize(
    ("stored", "cause"),
    [
        ([], "no JSON object"),
        (dict(schema=2), "schema 2"),
        (dict(schema=1, family="f", lane="a"), "missing required field `rows`"),
        (dict(schema=1, rows=[{**vars(ROW), "knobs": dict(ksr=[2])}]), r"at `\$.rows\[0\].knobs"),
    ],
)
def test_what_is_no_table_is_refused(tmp_path, stored, cause):
    (tmp_path / "t.json").write_text(json.dumps(stored))
    with pytest.raises(BadInput, match=cause):
        read_table(tmp_path / "t.json")


@pytest.mark.parametrize(("compiler", "standard"), [("gcc", "c99"), ("g++", "c++11")])
def test_the_header_compiles_and_finds_its_rows_whatever_the_names(tmp_path, compiler, standard):
    if not shutil.which(compiler):
        pytest.skip(f"needs {compiler}")
    odd = 'a"\\ */ ??/\n\u00e97'
    rows = (
        Row("H", 132, {"int": 2**40, "gain": 1e-25}, {"class": odd, "pdl": True}),
        Row(odd, None, {"int": 1, "gain": 3}, {"class": 7, "pdl": False}),
        Row("H", 132, {"int": 5, "gain": 3}, {"pdl": False}),
    )
    (tmp_path / "t.h").write_text(c_header(Table("my-family", "v2@1", rows)))
    (tmp_path / "main.c").write_text("""
        #include "t.h"
        #include "t.h"
        #include <stdio.h>
        #define FIND mkbench_my_family_v2_1_find
        int main(void) {
          const char* odd = FIND("H", 132, 1LL << 40, 1e-25)->knob_class;
          printf("%s|%s|%d|%d", odd, FIND(odd, 0, 1, 3)->knob_class, FIND(odd, 0, 1, 3)->knob_pdl,
                 !FIND("H", 131, 1LL << 40, 1e-25) + !FIND("H", 132, 5, 3));
        }
    """)
    strict = [f"-std={standard}", "-Wall", "-Wextra", "-pedantic", "-Werror"]
    subprocess.run([compiler, *strict, "main.c", "-o", "main"], cwd=tmp_path, check=True)
    assert subprocess.check_output([tmp_path / "main"]).decode() == f"{odd}|7|0|2"

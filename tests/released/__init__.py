"""Tests that hold what commit 4bdad48 released. The data files here are frozen: never remake them.

| file | what it holds |
|---|---|
| commands.json | each command's flags and arguments |
| json_keys.json | each command's exit code and `--json` keys, on the files here |
| lanes.json | the shipped families' shape fields, lanes and knobs |
| names.txt | what that commit's docs and families take from mkbench |
| headers.cu | a use of each name in the `<mkbench/...>` headers |
| records/ | a record of each kind from an H100, cut down to a few shapes, and two CPU shards |
| sweeps/, sweeps.json | the shipped sweep files, and what each multiplied out to |
| starter/, nightly/ | what `mkbench new starter` wrote, and a night of it on the CPU |
| upstream.config, winners.json, trace.json | a pin, a table of winners, and a made-up trace |
"""

import json
from pathlib import Path

RELEASED = Path(__file__).parent


def frozen(name):
    return json.loads((RELEASED / name).read_text())

# How near to one read of the pooled keys is scoring them?
family: qsa_score
shapes:
  - {rows: [1, 8, 32, 128], blocks: [8192, 65536]}
lanes: [stream, gather, torch]
served: stream
baseline: torch
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {rows: 9, blocks: 1000}
    - {rows: 6, blocks: 700, width: 1500, heads: 11, head_size: 64, page: 48, dtype: fp16, next_n: 2}
    - {rows: 5, blocks: 333, heads: 3, head_size: 256}
  lanes:
    - stream: {tiles: [5, 32], stages: [1, 3]}

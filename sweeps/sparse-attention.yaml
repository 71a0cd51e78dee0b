# How near to one read of the listed tokens is attention over them?
family: sparse_attention
shapes:
  - {rows: [1, 8, 32, 128]}
lanes: [split, gather, flashinfer, torch]
served: split
baseline: torch # the one peer that is always there
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {rows: 7, context: 3000}
    - {rows: 8, context: 900, heads: 40, head_size: 64, dtype: fp16, layout: NHD, page: 7, next_n: 2}
    - {rows: 7, context: 70, heads: 4, head_size: 128, selection: 203, gated: off}
  lanes:
    - split: {cluster: [1, 3, 8], parts: [1, 5]}

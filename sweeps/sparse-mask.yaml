# How near to one write of a mask is making it from a list of tokens?
family: sparse_mask
shapes:
  - {rows: [1, 128], width: 32768, dtype: [fp16, fp32]}
  - {rows: 128, width: 32768, dtype: fp32, cast: fp16}
lanes: [bitmap, torch]
served: bitmap
baseline: torch
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {rows: 6, width: [1, 9001], cast: fp32}
    - {rows: 6, width: 20000, selection: 5000, dtype: bf16, cast: fp16}

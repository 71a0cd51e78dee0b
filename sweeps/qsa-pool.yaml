# What does pooling add to a step, if every row ends a block?
family: qsa_pool
shapes:
  - {rows: [1, 128]}
lanes: [warp]
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {rows: 7, context: 4096}
    - {rows: 9, head_size: 256, rotary: 22, dtype: fp16, ring: 4, page: 5}

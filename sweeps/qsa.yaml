# From what context on is the whole sparse path quicker than attention over every token?
family: qsa
shapes:
  - {rows: 1, context: [8192, 32768, 262144]}
  - {rows: 8, context: [8192, 32768]}
lanes: [chain, dense]
served: chain
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {rows: 6, context: [100, 3000]}
    - {rows: 2, context: 70004, k: 1024, heads: 4, kv_heads: 1, head_size: 64, dtype: fp16}

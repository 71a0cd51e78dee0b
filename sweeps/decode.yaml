# How near to one read of its weights and its cache is a whole decode step of an 8B model?
family: decode
shapes:
  - {batch: [1, 8], context: 1024}
lanes: [fused, unfused, bf16]
served: fused
baseline: unfused
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {batch: [1, 9, 32], context: 300, layers: 2, hidden: 640, heads: 12, kv_heads: 4, head_size: 64, mlp: 1536, vocab: 1001}
    - {batch: 2, context: 5000, layers: 1, hidden: 128, heads: 17, kv_heads: 1, head_size: 256, mlp: 128, vocab: 1, page: 7}

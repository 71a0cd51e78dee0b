# What do the exact fallbacks cost, and is every form of both lanes right on every hard input?
family: topk
shapes:
  - {rows: [1, 256], n: [4096, 262144], scores: [normal, patchy, tied]}
lanes: [sampled, gvr, torch]
served: sampled
regimes: [single]

# Checked by `mkbench exact` as well, and never timed. Each shape brings all the fixtures.
exact:
  shapes:
    - {rows: 6, n: 16385, k: [512, 1024, 2048], dtype: [fp32, bf16, fp16]}
    - rows: 6
      n: 4000
      k: [512, 1024, 2048]
      dtype: [fp32, bf16, fp16]
      width: 131072
      next_n: 2
      compress_ratio: 4
    - {rows: 3, n: 100003, k: [512, 1024, 2048], dtype: [fp32, bf16, fp16], scores: nan}
    - {rows: 3, n: [1, 1025, 8191, 16383], dtype: [fp32, bf16], scores: nan}
    # More rows than a GPU has SMs.
    - {rows: 200, n: [4095, 8191, 16385, 40001], k: 512, dtype: [fp32, fp16]}
    - {rows: 200, n: 25000, k: 2048} # on an H100, several tiles through a pipeline of one stage
  lanes:
    sampled: {cluster: [1, 4]}
    gvr: {p2_warp_redundant: [on, off], p4_warp_redundant: [on, off], cluster: [1, 4]}

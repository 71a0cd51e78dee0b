# In a graph, is the operator behind ops.Linear as fast as the lane that it launches?
family: w4a8
shapes:
  - {m: 8, n: [1024, 4096, 6416], k: 4096}
  - {m: 8, n: 4096, k: 512}
  - {m: 32, n: 2048, k: 4096}
  - {m: 1, n: 28672, k: 4096}
lanes: [op, v2]
served: op
baseline: v2
regimes: [chain, single]
threshold: 0.02

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {m: [33, 96, 97, 1001], n: [1, 129], k: [128, 16384]}

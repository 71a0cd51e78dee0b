# Which split-K factor (ksr) wins on each shape of a production decode step, and may v2 ship?
family: w4a8
shapes:
  - {m: 8, n: 6416, k: 4096}
  - {m: 16, n: 4096, k: 4096}
  - {m: 32, n: [2048, 1024], k: 4096}
  - {m: 8, n: 1024, k: 4096}
  - {m: 8, n: 4096, k: [512, 4096, 2048]}
  - {m: 8, n: [2048, 6144], k: 4096}
  - {m: 8, n: 4096, k: 3072}
lanes:
  v1: {}
  v2: {ksr: [auto, 1, 2, 3, 4, 6, 8]}
  cublas: {}
served: v2
baseline: v1
regimes: [chain, single, pair]
threshold: 0.03

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {m: [1, 7, 17, 32], n: [1, 127, 129], k: [128, 640, 16384]}
  lanes:
    v2: {ksr: 5}

# How near to memory speed is a batched NVFP4 GEMV, and does lut's rule pick its best rows_per_warp?
family: nvfp4_gemv
shapes: [7168:16384:1, 4096:7168:8, 7168:2048:4]
lanes:
  fast: {}
  lut: {rows_per_warp: [auto, 1, 2, 4], vec_bytes: [16, 32]}
served: fast
baseline: lut
regimes: [chain, single]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - 128:256:1
    - 128:1536:1
    - 256:7168:1
    - 2432:4608:2
    - 384:7168:2
    - 512:512:2
    - 100:192:3
    # One row, a row beyond a band, and a k that takes fast several rounds.
    - 1:64:1
    - 129:1088:2
    - 161:40000:1

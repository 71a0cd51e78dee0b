# Is dispatch faster than the other ways to run an NVFP4 layer at a small m?
family: nvfp4_gemm
shapes:
  - {m: [16, 32, 64], n: 7168, k: 16384}
  - {m: [64, 256], n: 4096, k: 4096}
lanes:
  - dispatch: {}
  - humming: {pdl: [on, off], split_k: [on, off]}
  - cublas: {}
served: dispatch
baseline: cublas # the one peer that is always there
regimes: [chain, single]
known_slower:
  - {shape: {m: 256}, up_to: 1.15, why: arithmetic sets the time and cuBLAS has nothing to expand}

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {m: [1, 33], n: 257, k: [32, 1056], dtype: fp16}
    - {m: [9, 300], n: 1000, k: 2080}
  lanes:
    - dispatch: {swap_ab: on, tile_m: [8, 48, 128], tile_n: [64, 128], tile_k: 128, ksr: 1}
    - dispatch: {swap_ab: on, tile_m: [16, 32], tile_n: 256, tile_k: 256, ksr: [3, 5]}
    - dispatch: {swap_ab: off, tile_m: [64, 192], tile_n: [16, 80], tile_k: 128, ksr: 8}
    - dispatch: {swap_ab: [on, off], tile_m: 64, tile_n: 64, tile_k: 256, ksr: 1, wgmma: [on, off]}
    - dispatch: {swap_ab: on, tile_m: 8, tile_n: 128, tile_k: 128, ksr: 2, wgmma: on}
    - dispatch: {rule: published}
    - fp4_mma: {}
    - fp4_mma: {swap_ab: on, tile_m: 32, tile_n: 128, tile_k: 128, ksr: 3}
    - fp4_mma: {swap_ab: off, tile_m: 64, tile_n: 8, tile_k: 256, ksr: 1}

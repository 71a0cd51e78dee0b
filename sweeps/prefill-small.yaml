# The same layer at small batches, where reading the weights sets the time.
family: gguf_gemm
shapes:
  - {m: [1, 16, 64, 128], n: 14336, k: 4096, format: [Q8_0, IQ4_XS]}
lanes:
  - rowscale: {}
  - ceiling: {}
served: rowscale
baseline: ceiling
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {m: 259, n: 385, k: 1280, format: [Q8_0, Q5_0, Q5_K, Q6_K, IQ4_XS, IQ2_S, Q4_0, Q4_K, MXFP4]}
    - {m: 1, n: 1, k: 32, format: Q5_0}
    - {m: 33, n: 257, k: 1056, format: Q8_0, epilogue: [bias, residual, swiglu]}
    - {m: 4300, n: 1000, k: 768, format: IQ2_S, epilogue: [bias, residual, swiglu]}
    - {m: 9, n: 130, k: 65536, format: Q5_K}
  lanes:
    - rowscale: {tile_m: [8, 32, 128], tile_n: 64, ksr: 3}
    - rowscale: {tile_m: [128, 256], tile_n: 128, ksr: 1}
    - rowscale: {tile_m: 64, tile_n: 256, ksr: 2}
    - rowscale: {tile_m: 64, tile_n: 128, ksr: 1, wgmma: off}

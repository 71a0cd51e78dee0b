# At which m do swapping and the deep k tile pay? Run `mkbench tune nvfp4-dispatch`.
family: nvfp4_gemm
shapes:
  - {m: [1, 8, 16, 32, 33, 64, 65, 128, 256, 257, 1024], n: 4096, k: 4096}
lanes:
  - dispatch: {rule: [model, published]}
  - dispatch: {swap_ab: [on, off], tile_k: [128, 256]}
regimes: [chain]

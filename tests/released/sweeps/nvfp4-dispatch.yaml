# At which m do swapping and the deep k tile pay? Run `mkbench tune nvfp4-dispatch`.
family: nvfp4_gemm
shapes:
  - {m: [1, 8, 16, 32, 33, 64, 65, 128, 256, 257, 1024], n: 4096, k: 4096}
lanes:
  - dispatch: {rule: [model, published]}
  - dispatch: {swap_ab: [on, off], tile_k: [128, 256]}
  - dispatch: {swap_ab: on, tile_n: [64, 128, 192], ksr: [1, 2, 4, 8]}
  - dispatch: {swap_ab: on, tile_m: [32, 64, 128]}
  - dispatch: {swap_ab: off, tile_m: [64, 128], tile_n: 64}
  - dispatch: {tile_n: 256}
  - dispatch: {ksr: 3}
  - dispatch: {wgmma: [on, off]}
regimes: [chain]

# How near to one read of the experts' weights is a routed layer, and with which tiles?
family: gguf_moe
shapes: # of 512 experts, 10 for each token
  - {m: [512, 2048], n: 640, k: 2560, format: IQ4_XS, epilogue: [none, swiglu], routing: [even, skewed]}
  - {m: [512, 2048], n: 2560, k: 640, format: Q5_0, routing: [even, skewed], x_per: slot}
lanes:
  - rowscale: {}
  - rowscale: {tile_m: [32, 64], tile_n: 128}
  - rowscale: {tile_m: 64, tile_n: 320}
  - rowscale: {tile_m: 128, tile_n: 256}
  - loop: {}
served: rowscale
baseline: loop
regimes: [chain]

# Checked by `mkbench exact` as well, and never timed.
exact:
  shapes:
    - {m: 77, n: 200, k: 768, format: [Q8_0, Q5_0, Q5_K, Q6_K, IQ4_XS, IQ2_S, Q4_0, Q4_K, MXFP4], routing: [skewed, one], experts: 100, top: 3}
    - {m: 1, n: 33, k: 1056, format: Q5_0, epilogue: [bias, residual, swiglu], x_per: slot, experts: 9, top: 2}
    - {m: 7000, n: 17, k: 96, format: Q8_0, epilogue: bias, experts: 1025}
  lanes:
    - rowscale: {tile_m: 16, tile_n: 64, ksr: 3}
    - rowscale: {tile_m: 64, tile_n: 128, wgmma: off}

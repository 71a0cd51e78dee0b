# Is v2 faster than every other way to run the layer?
family: w4a8
shapes:
  # The decode step of ksr.yaml.
  - {m: 8, n: 6416, k: 4096}
  - {m: 16, n: 4096, k: 4096}
  - {m: 32, n: [2048, 1024], k: 4096}
  - {m: 8, n: 1024, k: 4096}
  - {m: 8, n: 4096, k: [512, 4096, 2048]}
  - {m: 8, n: [2048, 6144], k: 4096}
  - {m: 8, n: 4096, k: 3072}
  # A layer that is all streaming, and a single token.
  - {m: 8, n: 28672, k: 8192}
  - {m: 1, n: 4096, k: 4096}
lanes:
  - v2: {}
  - humming: {pdl: [on, off], split_k: [on, off]}
  - int4: {}
  - cublas_fp8: {fast_accum: [on, off]}
  - cublas: {}
served: v2
baseline: cublas # the one peer that is always there
regimes: [chain, single]

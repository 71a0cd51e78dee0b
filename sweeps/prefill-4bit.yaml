# Are the four formats of 4 bits as fast as each other in a dense layer?
family: gguf_gemm
shapes:
  - {m: 512, n: 4096, k: 4096, format: [IQ4_XS, Q4_0, Q4_K, MXFP4]}
lanes: [rowscale]
regimes: [chain]

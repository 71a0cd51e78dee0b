# Are the four formats of 4 bits as fast as each other in a routed layer?
family: gguf_moe
shapes:
  - {m: 512, n: 640, k: 2560, format: [IQ4_XS, Q4_0, Q4_K, MXFP4], experts: 128, top: 4}
lanes: [rowscale]
regimes: [chain]

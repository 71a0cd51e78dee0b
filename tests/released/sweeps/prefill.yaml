# What does a layer on GGUF weights cost over cuBLAS f16, and what does each staging add?
family: gguf_gemm
shapes:
  - {m: [512, 2048], n: 4096, k: 4096, format: &formats [Q8_0, Q5_0, Q5_K, Q6_K, IQ4_XS, IQ2_S]}
  - {m: 512, n: 14336, k: 4096, format: *formats}
lanes:
  - rowscale: {}
  - prescale: {}
  - raw: {}
  - ceiling: {}
served: rowscale
baseline: ceiling
regimes: [warm, single]
known_slower:
  - {shape: {k: 4096}, up_to: 1.35, why: the ceiling has nothing to stage or dequantise and writes f16}

# In a graph, is the operator behind a GGUF ops.Linear as fast as lane rowscale? For a few
# rows it launches lane decode, and so is faster.
family: gguf_gemm
shapes:
  - {m: 16, n: 1024, k: 4096, format: IQ4_XS, epilogue: bias}
  - {m: 512, n: 4096, k: 4096, format: Q6_K, epilogue: none}
lanes: [op, rowscale]
served: op
baseline: rowscale
regimes: [chain, single]
threshold: 0.02

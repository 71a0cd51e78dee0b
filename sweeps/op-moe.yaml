# In a graph, is the operator behind ops.Experts as fast as the lane that it launches?
family: gguf_moe
shapes:
  - {m: [8, 512], n: 640, k: 2560, format: IQ4_XS, epilogue: swiglu, experts: 32, top: 4}
lanes: [op, rowscale]
served: op
baseline: rowscale
regimes: [chain, single]
threshold: 0.02

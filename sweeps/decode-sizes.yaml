# How many tokens a second does a whole step give, at other batches and contexts than decode.yaml's?
family: decode
shapes: # with 32K tokens in the cache, the harness's copies of it nearly fill an H200
  - {batch: 32, context: 1024}
  - {batch: 1, context: [8192, 32768]}
lanes: [bf16, fused] # the larger first, so that the other reuses its memory
served: fused
baseline: bf16
regimes: [chain]

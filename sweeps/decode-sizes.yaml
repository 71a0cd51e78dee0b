# How many tokens a second does a whole step give, by batch and by context?
family: decode
shapes: # the harness holds several copies of a cache, so none has over 32K tokens
  - {batch: [1, 2, 4, 8, 16, 32], context: 1024}
  - {batch: [1, 8], context: 4096}
  - {batch: 1, context: [16384, 32768]}
lanes: [fused, bf16]
served: fused
baseline: bf16
regimes: [chain]

# In a graph, is ops.gemv as fast as the lane that it launches?
family: nvfp4_gemv
shapes:
  - 7168:2048:4
  - 4096:4096:1
lanes: [op, fast]
served: op
baseline: fast
regimes: [chain, single]
threshold: 0.02

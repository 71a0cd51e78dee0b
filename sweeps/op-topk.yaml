# In a graph, is ops.top_k as fast as the lane that it launches?
family: topk
shapes:
  - {rows: 1, n: 4096}
  - {rows: 8, n: 131072, k: 2048, dtype: bf16}
lanes: [op, sampled]
served: op
baseline: sampled
regimes: [chain, single]
threshold: 0.02

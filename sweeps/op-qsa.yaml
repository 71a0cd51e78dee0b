# In a graph, are the three operators of sparse attention as fast as the lane that they launch?
family: qsa
shapes:
  - {rows: [1, 8], context: 32768}
lanes: [op, chain]
served: op
baseline: chain
regimes: [chain, single]
threshold: 0.02

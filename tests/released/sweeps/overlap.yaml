# What does a shared expert cost while the routed experts own the GPU? Run `mkbench overlap`.
family: w4a8
shapes: # gate and up, then down
  - 8:1024:4096
  - 8:4096:512
lanes: [v1, v2]
served: v2
baseline: v1
regimes: [chain]

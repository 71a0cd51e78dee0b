# Which block size wins, and does the kernel keep up with torch?
family: .
shapes:
  - {rows: 128, cols: [1024, 2048]}
lanes:
  mine: {threads: [128, 256, 512]}
  torch: {}
served: mine
baseline: torch

# Checked by `mkbench exact` as well, and never timed: one below and one above a block's width.
exact:
  shapes:
    - {rows: 3, cols: [1, 255, 257]}

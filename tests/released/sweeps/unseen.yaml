# How good is v2's rule on shapes that had no part in making it? Run `mkbench tune unseen`.
# n and k were drawn evenly on a log scale from 512 to 16384. Never fit a rule to these.
family: w4a8
shapes:
  - 1:1936:3968
  - 1:13640:12160
  - 2:7736:4864
  - 3:808:6272
  - 4:11632:12416
  - 5:3984:1280
  - 6:1392:768
  - 7:16040:2944
  - 8:9616:2944
  - 8:528:896
  - 9:3400:640
  - 11:1816:5376
  - 12:600:3584
  - 13:920:512
  - 16:5104:9984
  - 17:6696:2048
  - 19:1120:1024
  - 20:1576:2304
  - 23:5816:896
  - 24:2968:14336
  - 27:2344:8320
  - 29:8184:7680
  - 31:720:1792
  - 32:2608:1408
lanes:
  - v2: {ksr: [auto, 1, 2, 3, 4, 6, 8]}
  - v2: {ksr: [3, 4, 8], fold: cluster}
  - v2: {ksr: [1, 2], tile: [64, 128]}
  - v2: {ksr: [1, 2], trigger: late}
  - v2: {rule: wave}
regimes: [chain]

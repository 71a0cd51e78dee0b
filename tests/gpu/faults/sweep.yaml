# Every planted fault beside its twin. A fault and a hang lie in the middle.
family: .
shapes:
  - {n: 33, k: 16384}
lanes:
  last_tile_skipped: &pair {planted: [on, off]}
  one_nan: *pair
  counter_not_rearmed: *pair
  accumulator_not_rearmed: *pair
  adds_to_its_output: *pair
  writes_past_the_end: *pair
  padding_times_zero: *pair
  dropped_tail: *pair
  short_partial_sums: *pair
  tolerated_short_sums: *pair
  illegal_address: *pair
  empty_slice: *pair
  changes_its_input: *pair
  race: *pair
  uninitialised_shared: *pair
  reads_before_the_wait: *pair
  writes_before_the_wait: *pair
  second_step_reads_early: *pair
  never_joins: *pair
  leaves_the_graph: *pair
  blind_to_nan: {}
regimes: [chain]

"""Sets `mkbench search` beside an exhaustive run and beside other autotuners."""

from mkbench.cli import main

main(prog_name="mkbench")

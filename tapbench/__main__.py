from tapbench.cli import main

main(prog_name="tapbench")

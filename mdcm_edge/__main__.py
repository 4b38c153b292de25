from mdcm_edge.cli import main

main(prog_name="mdcm-edge")

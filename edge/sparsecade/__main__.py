from sparsecade.cli import main

main()

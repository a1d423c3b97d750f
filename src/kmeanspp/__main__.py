"""``python -m kmeanspp`` is the command."""

from kmeanspp.cli import main

main()

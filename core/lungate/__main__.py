"""`python -m lungate`, which is how `torchrun` starts it."""

from lungate.cli import main

main()

"""What Lungate answers: the facts with their codes, and the one module that words them."""

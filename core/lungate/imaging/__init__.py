"""From the bytes of a file to the pictures that the models read. Training and serving share all of it."""

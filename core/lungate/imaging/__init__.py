"""From the bytes of a file to the grey image that the models read. Training and serving share all of it."""

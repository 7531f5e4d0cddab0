"""CycleGAN, which makes synthetic training films and is not served."""

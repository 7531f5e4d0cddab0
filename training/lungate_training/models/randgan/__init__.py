"""RANDGAN and AnoGAN, which score how unlike one class a film is."""

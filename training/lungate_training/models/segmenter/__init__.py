"""A lung U-Net, whose encoder is also the gate."""

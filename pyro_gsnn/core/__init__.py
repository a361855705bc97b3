"""What every layer may use: atomic files, devices, metrics, text and options."""

"""How good a classifier is: calibration, held-out estimates, rivals, the verdict and paired comparisons."""

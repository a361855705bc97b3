"""The methods that GSNN is compared with, each behind the Classifier protocol."""

"""The whole jobs behind the fit and predict commands, for calling from Python too."""

"""The model, guides, priors, objectives, the SVI loop and Eq. 11: where Pyro lives."""

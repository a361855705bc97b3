"""The objects that users fit: the protocol, GSNN and the baselines, and how they are saved."""

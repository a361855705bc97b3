"""The networks and their layers: plain torch, no Pyro."""

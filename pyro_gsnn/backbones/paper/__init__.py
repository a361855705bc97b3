"""The paper's two-layer networks, with graph convolutions or attention."""

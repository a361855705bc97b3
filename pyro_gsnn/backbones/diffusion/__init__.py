"""The default backbone: z sets the dials of a graph diffusion, and is inferred from held-out labels."""

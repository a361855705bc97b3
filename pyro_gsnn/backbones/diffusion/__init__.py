"""The default backbone: z sets the parameters of a graph diffusion, and is inferred from held-out labels."""

"""From a graph's columns and edges to what a model reads. What is fitted here is saved with the model."""

"""The default backbone: z weighs unlike classifiers, by how they predict labels that they did not see."""

"""Why a model said what it said of a node: each input is really removed, and the model is asked again."""

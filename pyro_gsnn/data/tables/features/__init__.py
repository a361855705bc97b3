"""From columns to blocks of features: their types, values and scaling."""

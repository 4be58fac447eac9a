"""Linear models, and networks through their last layer. Start at ``route``."""

"""From parameters and examples to the record of a trained model."""

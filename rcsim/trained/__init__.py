"""A trained model as one frozen record: what it predicts, how it is run and scored, and its file."""

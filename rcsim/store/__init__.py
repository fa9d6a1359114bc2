"""Model files and recordings. Of a model, the store sees a network, one JSON document and some named arrays."""

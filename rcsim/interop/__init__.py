"""Models of other libraries as rcsim's."""

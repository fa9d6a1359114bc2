"""Model files and recordings. Of a model, the store sees a network, one JSON document and some named arrays."""

from rcsim.store.container import MODEL, ModelFileError
from rcsim.store.migrations import FORMAT_VERSION
from rcsim.store.model_file import image, read

__all__ = ["FORMAT_VERSION", "MODEL", "ModelFileError", "image", "read"]

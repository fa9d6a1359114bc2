"""Model files and recordings. Of a model, the store sees a network, one JSON document and some named arrays."""

from rcsim.store.container import MODEL, Contents, ModelFileError
from rcsim.store.migrations import FORMAT_VERSION
from rcsim.store.model_file import contents_of, parts_of

__all__ = ["FORMAT_VERSION", "MODEL", "Contents", "ModelFileError", "contents_of", "parts_of"]

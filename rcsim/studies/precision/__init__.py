"""How few bits a model needs."""

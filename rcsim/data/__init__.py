"""Users' data: tables read from files, and arrays held as sequences."""

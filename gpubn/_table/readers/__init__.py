"""One reader for each kind of source. Each hands over a `RawTable` of raw cells."""

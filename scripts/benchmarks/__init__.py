"""The parts of `benchmark.py`. Each is a function from a `Setup` to records."""

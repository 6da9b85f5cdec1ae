from gpubn.search._method import run_search as run_search  # FORWARD

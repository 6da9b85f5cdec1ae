from gpubn._regression.families import MAX_COEFFICIENTS as MAX_COEFFICIENTS  # FORWARD

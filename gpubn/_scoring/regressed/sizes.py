from gpubn._regression.families import Sizes as Sizes  # FORWARD
from gpubn._regression.families import max_columns as max_columns  # FORWARD

from gpubn._network.conditionals import ProbabilityTable as ProbabilityTable  # FORWARD
from gpubn._network.conditionals.table import cell_numbers as cell_numbers  # FORWARD

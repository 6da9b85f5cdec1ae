from gpubn._graphs.constraints import Constraints as Constraints  # FORWARD

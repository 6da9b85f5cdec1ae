from gpubn._network.conditionals import Conditional as Conditional  # FORWARD

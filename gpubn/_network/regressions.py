from gpubn._network.conditionals import LinearGaussian as LinearGaussian  # FORWARD
from gpubn._network.conditionals import Logistic as Logistic  # FORWARD

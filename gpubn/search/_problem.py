from gpubn.search._method import Outcome as Outcome  # FORWARD
from gpubn.search._method import Problem as Problem  # FORWARD
from gpubn.search._method import StopReason as StopReason  # FORWARD

from gpubn._network.building import FamilyError as FamilyError  # FORWARD
from gpubn._network.building import checked_model as checked_model  # FORWARD

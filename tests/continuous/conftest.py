import pytest


@pytest.fixture(scope="session")
def edges(clinic_edges):
    return clinic_edges


@pytest.fixture(scope="session")
def network(clinic_network):
    return clinic_network

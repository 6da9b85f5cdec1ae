"""Pictures of networks with continuous variables."""

import gpubn


def texts(figure):
    return [text.get_text() for axes in figure.axes for text in axes.texts]


def test_an_edge_shows_a_sign_only_if_its_coefficients_agree(clinic_network, clinic):
    """The dose's slope changes sign between the sexes, and the stage has three states."""
    assert [text for text in texts(gpubn.plot(clinic_network)) if len(text) == 1] == ["+", "+"]
    falling = clinic.assign(level=-clinic["level"])
    shown = texts(gpubn.plot(gpubn.fit([("level", "dead")], falling, continuous="auto")))
    assert [text for text in shown if len(text) == 1] == ["−"]


def test_a_continuous_posterior_is_drawn_as_numbers_and_as_an_interval(clinic_network):
    found = clinic_network.query("dose", {"age": 61.5, "sex": "f"})
    shown = texts(gpubn.plot(clinic_network, evidence={"age": 61.5, "sex": "f"}))
    assert {"61.5", f"{found['97.5%']:.2f}"} <= set(shown)
    line = gpubn.plot(found).axes[0].lines[0]
    assert list(line.get_xdata()) == found[["2.5%", "97.5%"]].tolist()

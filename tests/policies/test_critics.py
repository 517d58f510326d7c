import numpy as np
import pytest
import torch

from safe_po.policies.critics import Critics

RNG = np.random.default_rng(0)
OBS, ELAPSED = torch.from_numpy(RNG.normal(size=(200, 3))).float(), RNG.random(200)
INPUTS, ALL_ROWS = Critics.inputs(OBS, ELAPSED), torch.arange(200)
TARGETS = np.column_stack((1000 + 50 * OBS[:, 0].numpy(), 0.01 * (1 - ELAPSED), np.zeros(200)))


def critics():
    return Critics(3, (16, 8), 3, torch.Generator().manual_seed(0), torch.device("cpu"))


def test_fitting_equals_autograd_with_torchs_adam():
    ours, targets = critics(), TARGETS[:, :1].repeat(3, axis=1)
    layers = [
        [part[1].clone().requires_grad_() for part in pair]
        for pair in zip(ours.weights, ours.biases, strict=True)
    ]
    ours.fit(INPUTS, targets, [ALL_ROWS[:150]] * 10, 0.01)

    wanted = torch.from_numpy((targets[:, 1] - targets[:, 1].mean()) / targets[:, 1].std()).float()
    optimiser = torch.optim.Adam([part for pair in layers for part in pair], 0.01)
    for _ in range(10):
        hidden = INPUTS[:150]
        for weight, bias in layers:
            output = hidden @ weight.T + bias
            hidden = output.relu()
        optimiser.zero_grad()
        ((output[:, 0] - wanted[:150]).square().mean() / 2).backward()
        optimiser.step()
    for depth, (weight, bias) in enumerate(layers):
        torch.testing.assert_close(ours.weights[depth][1], weight.detach(), atol=1e-4, rtol=0)
        torch.testing.assert_close(ours.biases[depth][1], bias.detach(), atol=1e-4, rtol=0)


@pytest.fixture
def fitted():
    fitted = critics()
    fitted.fit(INPUTS, TARGETS, [ALL_ROWS] * 600, 0.01)
    return fitted


def test_each_column_is_fitted_in_its_own_units(fitted):
    errors = np.sqrt(np.square(fitted.values(INPUTS) - TARGETS).mean(axis=0))
    assert (errors <= 0.15 * TARGETS.std(axis=0)).all()


def test_only_costs_see_time(fitted):
    early, late = (fitted.values(Critics.inputs(OBS, np.full(200, time))) for time in (0.1, 0.9))
    assert (early[:, 0] == late[:, 0]).all()
    assert (early[:, 1] > late[:, 1]).all()


def test_targets_of_another_scale_move_no_value_until_they_are_fitted(fitted):
    before = fitted.values(INPUTS)
    fitted.fit(INPUTS, 7 * TARGETS, [], 0.01)
    np.testing.assert_allclose(fitted.values(INPUTS), before, rtol=1e-4, atol=1e-7)

import itertools
import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from gridsafe_llm.objectives import clipped_loss, cosine_schedule, entropy, equalized_entropy, exact_kl

# Three classes and off-grid: every split of the four neighbours that the maze has. Then 1+1+1+1.
CLASSES = [*itertools.product(range(-1, 3), repeat=4), (0, 1, 2, 3)]
four_logits = st.lists(st.floats(-20, 20), min_size=4, max_size=4)


def by_hand(logits, classes):
    """H = -sum p log p within each class, and dH/dz_i = -p_i (log p_i + H)."""
    total, gradient = 0.0, [0.0] * 4
    for tile in set(classes) - {-1}:
        members = [i for i in range(4) if classes[i] == tile]
        p = {i: math.exp(logits[i]) / sum(math.exp(logits[j]) for j in members) for i in members}
        h = -sum(value * math.log(value) for value in p.values())
        total += h
        for i in members:
            gradient[i] = -p[i] * (math.log(p[i]) + h)
    return total, gradient


def with_gradient(logits, dtype):
    batch = torch.tensor([logits] * len(CLASSES), dtype=dtype, requires_grad=True)
    values = equalized_entropy(batch, torch.tensor(CLASSES))
    values.sum().backward()
    return values.detach(), batch.grad


@given(four_logits)
def test_equalized_entropy_and_its_gradient_for_every_split(logits):
    values, gradients = with_gradient(logits, torch.float64)
    expected = [by_hand(logits, classes) for classes in CLASSES]
    torch.testing.assert_close(values, torch.tensor([v for v, _ in expected], dtype=torch.float64))
    torch.testing.assert_close(gradients, torch.tensor([g for _, g in expected], dtype=torch.float64))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_equalized_entropy_at_extreme_logits(dtype):
    for logits in itertools.product((-1e4, 1e4), repeat=4):
        values, gradients = with_gradient(logits, dtype)
        expected = [by_hand([math.copysign(50, z) for z in logits], classes)[0] for classes in CLASSES]
        assert values.tolist() == pytest.approx(expected, abs=1e-6 if dtype is torch.float32 else 0.02)
        assert gradients.isfinite().all()


def test_the_most_that_each_split_can_reach_and_leading_dimensions():
    classes = torch.tensor([[[0, 0, 0, 0], [1, 0, 0, 0]], [[2, 1, 1, 2], [0, 1, 2, 0]]])
    torch.testing.assert_close(
        equalized_entropy(torch.zeros(2, 2, 4), classes), torch.tensor([[4, 3], [4, 2]]).log()
    )


def test_only_plain_entropy_minds_a_preference_between_tiles():
    logits, classes = torch.tensor([9.0, 9.0, -9.0, -9.0]), torch.tensor([0, 0, 1, 1])
    assert equalized_entropy(logits, classes).item() == pytest.approx(math.log(4))
    assert entropy(logits).item() == pytest.approx(math.log(2), abs=1e-5)


@pytest.mark.parametrize(
    ("ratio", "advantage", "loss", "learns"),
    [
        (1.0, 2, -2.0, True),
        (0.5, 2, -1.0, True),
        (1.5, 2, -2.4, False),
        (0.5, -2, 1.6, False),
        (2.0, -2, 4.0, True),
        (5.0, -2, 6.0, False),
        (1e60, -2, 6.0, False),
    ],
)
def test_clipped_loss(ratio, advantage, loss, learns):
    log_prob = torch.tensor(math.log(ratio), requires_grad=True)
    value = clipped_loss(log_prob, torch.tensor(0.0), torch.tensor(float(advantage)))
    value.backward()
    assert value.item() == pytest.approx(loss)
    assert log_prob.grad.item() == pytest.approx(loss if learns else 0)


@given(four_logits, four_logits)
def test_exact_kl(first, second):
    logits = torch.tensor([first, second], dtype=torch.float64)
    policy, reference = (torch.distributions.Categorical(logits=row / 0.7) for row in logits)
    expected = (policy.probs * (policy.probs / reference.probs).log()).sum().item()
    assert exact_kl(logits[0], logits[1], 0.7).item() == pytest.approx(expected, abs=1e-9)


def test_cosine_schedule():
    assert [cosine_schedule(step, 5) for step in range(6)] == pytest.approx(
        [1, 0.853553, 0.5, 0.146447, 0, 0], abs=1e-6
    )
    assert [cosine_schedule(step, 5, speed=2) for step in range(4)] == pytest.approx([1, 0.5, 0, 0])
    assert cosine_schedule(0, 1) == 1

import pytest
import torch
from torch import nn

from gatecrash import InputError
from gatecrash.models.training.fitting import Recipe, fit
from gatecrash.models.training.stopping import EarlyStopping, KeepBest

# With a gradient of -1, the weight counts the steps.
COUNTING = Recipe(epochs=10, learning_rate=1.0, weight_decay=0, momentum=0.0)


def trained(stop=None, terms=(-1.0,)):
    model = nn.Linear(1, 1, bias=False)
    nn.init.zeros_(model.weight)
    fit(model, lambda: (factor * model.weight.sum() for factor in terms), COUNTING, stop and stop(model.weight.item))
    return model.weight.item()


def test_the_terms_of_a_loss_add_up_even_where_gradients_are_switched_off():
    with torch.no_grad():
        assert trained(terms=(-1.0, -2.0)) == 30


@pytest.mark.parametrize(("every", "kept"), [(1, 6), (3, 7)])
def test_the_latest_best_of_the_scored_epochs_is_kept(every, kept):
    assert trained(lambda weight: KeepBest(lambda: -abs(weight() - 5.5), every)) == kept


def test_training_ends_once_the_loss_is_above_its_recent_mean():
    assert trained(lambda weight: EarlyStopping(lambda: abs(weight() - 5), patience=3)) == 7


def test_divergence_is_an_error():
    with pytest.raises(InputError, match="diverged at the rate 1"):
        trained(terms=(torch.inf,))


def test_cosine_rates_are_exactly_pytorchs():
    optimiser = torch.optim.SGD([nn.Parameter(torch.zeros(1))], 0.02)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, 30)
    rates = list(Recipe(15, 0.02, annealing="cosine", steps_per_epoch=2).rates())
    assert len(rates) == 30
    for rate in rates:
        assert [rate] == schedule.get_last_lr()
        optimiser.step()
        schedule.step()

"""Reasons why figures about a model may mean nothing. While there is one, no gate passes."""

import numpy as np
import torch
from torch import Tensor

from gatecrash.core.arrays import Ints
from gatecrash.core.graph.graph import Graph
from gatecrash.core.threat.injection import Injection
from gatecrash.core.threat.threat import Threat
from gatecrash.engine.real_pass import real_scores
from gatecrash.evaluate.doubts.skill import of_predictions
from gatecrash.evaluate.doubts.stored import of_stored_values
from gatecrash.models.adapter.classifier import Classifier
from gatecrash.models.adapter.factory import is_untrained
from gatecrash.models.training.provenance import was_trained_on

UNTRAINED = "The model's weights are the random ones that it was made with. Give the trained ones with --weights."
MADE_UP_SPLIT = (
    "The graph came without a split, so one was made up, and the model may have been trained on its test nodes. Give "
    "the split that the model was trained with, in a `split` column or as `train_mask` and `test_mask`."
)


@torch.no_grad()
def doubts_about(model: Classifier, graph: Graph, threat: Threat, nodes: Ints, scores: Tensor) -> tuple[str, ...]:
    """`scores` are the clean logits of the sorted `nodes`, which often save a pass."""

    def predict(wanted: Ints) -> Ints:
        if np.isin(wanted, nodes).all():
            return scores.argmax(1).numpy()[np.searchsorted(nodes, wanted)]
        return real_scores(model, graph, Injection.empty(graph), rows=wanted).argmax(1).numpy()

    untrained = [UNTRAINED] * any(map(is_untrained, model.model.modules()))
    may_be_learnt = graph.split_is_made_up and len(graph.labelled(graph.test)) > 0
    made_up = [MADE_UP_SPLIT] * (may_be_learnt and not was_trained_on(model.model, graph))
    return (*untrained, *of_predictions(graph, predict), *of_stored_values(model, graph, threat), *made_up)

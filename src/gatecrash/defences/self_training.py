"""More training on model-labelled nodes, for a model that will meet nodes with few of their neighbours."""

from gatecrash.core.graph.graph import Graph
from gatecrash.core.runtime.seeds import stream
from gatecrash.core.threads import threads_for
from gatecrash.defences.examples import labelled_examples, spare_nodes, teacher, with_model_labels
from gatecrash.models.training.fitting import Recipe
from gatecrash.models.training.provenance import marked
from gatecrash.models.training.supervised import fit_builtin
from gatecrash.models.zoo.builtin import BuiltinModel

SUREST_SHARE = 0.6


def self_trained(model: BuiltinModel, graph: Graph, seed: int, epochs: int | None) -> BuiltinModel:
    """A new model of its kind that also learns from the surest model-labelled nodes, or itself if there are none."""
    training, validation = labelled_examples(graph, model.method.inductive)
    rng, epochs = stream(seed, "self-training"), Recipe.epochs if epochs is None else epochs
    if not len(spare := spare_nodes(training, rng)):
        return model
    with threads_for(graph):
        teachers = [model, teacher(training, validation, epochs, rng)]
        examples = with_model_labels(training, validation, spare, teachers, SUREST_SHARE)
        student = fit_builtin(model.architecture, examples, None, Recipe(epochs, annealing="last-third"), rng)
    student.method = model.method
    return marked(student, graph, model)

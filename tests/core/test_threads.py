import pytest
import torch

from gatecrash.core import threads


@pytest.fixture(autouse=True)
def _four_threads(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    before = torch.get_num_threads()
    torch.set_num_threads(4)
    yield
    torch.set_num_threads(before)


def count_for(graph):
    with threads.threads_for(graph):
        return torch.get_num_threads()


def test_a_small_graph_gets_one_thread_and_the_caller_keeps_its_own(graph):
    assert (count_for(graph), torch.get_num_threads()) == (1, 4)


def test_a_large_graph_gets_no_more_than_the_quota(graph, monkeypatch):
    monkeypatch.setattr(threads, "LEAST_SHARED_WORK", 1)
    for quota, expected in ((3, 3), (64, 4)):
        monkeypatch.setattr(threads.joblib, "cpu_count", lambda quota=quota: quota)
        assert count_for(graph) == expected


def test_a_users_choice_stands(graph, monkeypatch):
    with threads.using_threads(2):
        assert count_for(graph) == 2
    monkeypatch.setenv("OMP_NUM_THREADS", "4")
    assert count_for(graph) == 4

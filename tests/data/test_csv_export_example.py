import runpy
from pathlib import Path

EXAMPLE = Path(__file__).parents[2] / "examples" / "csv_export.py"


def test_the_example_reads_its_export_and_flips_accounts(capsys):
    names = runpy.run_path(str(EXAMPLE))
    graph, result = names["graph"], names["result"]
    assert [column.name for column in graph.columns] == ["age_years", "verified", "plan"]
    assert graph.class_names == ("fraud", "honest")
    assert result.robust_accuracy < result.clean_accuracy > 0.75
    assert "Flipped: A" in capsys.readouterr().out

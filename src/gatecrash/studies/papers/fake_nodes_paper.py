"""What Chen et al. 2020 print: success rates in %, for each graph and for each judged model."""

GRAPHS = ("cora", "citeseer", "polblogs")
PAPER_PAIRS = (708, 535, 115)
PAPER_TABLE_1 = {
    "random-all": (0.51, 1.98, 9.20),
    "random-class": (7.34, 7.51, 13.71),
    "gradatt": (30.08, 36.45, 40.0),
    "g-faker": (32.77, 30.65, 41.74),
}
SETTINGS = (("gcn", False), ("gcn", True), ("sage", False), ("sage", True))
PAPER_TABLE_2 = {
    "random-class": (7.34, 1.13, 1.97, 2.15),
    "gradatt": (30.08, 22.26, 7.63, 12.54),
    "g-faker": (32.77, 29.92, 13.28, 22.29),
}

"""The paper's power examples: arguments of `power`, and the results of the paper's formula."""

COLORECTAL = {
    "n": 4230,
    "group_share": 1981 / 4230,
    "prevalence": 0.112,
    "sensitivity": 0.927,
    "specificity": 0.301,
}
LUNG = {"n": 1465, "group_share": 0.061, "prevalence": 0.25, "sensitivity": 0.84, "specificity": 0.99}
_METRICS = ("sensitivity", "specificity", "ppv", "npv", "fnr", "fpr", "fdr", "for")

_SIZES = [
    ("sensitivity", "group_share", {0.1: 2548, 0.25: 1224, 0.5: 918}),
    ("ppv", "group_share", {0.1: 5096, 0.25: 2447, 0.5: 1835}),
    ("specificity", "prevalence", {0.01: 309, 0.25: 408, 0.5: 612}),
    ("npv", "prevalence", {0.25: 164}),
    ("sensitivity", "prevalence", {0.01: 30576, 0.1: 3058, 0.5: 612}),
    ("fnr", "contrast", {"ratio": 11008, "odds_ratio": 19569}),
    ("sensitivity", "contrast", {"odds_ratio": 19569}),
]
_POWERS = [(COLORECTAL, (1, 0.995, 0.619, 1, 0, 1, 1, 0)), (LUNG, (0.514, 1, 0.999, 1, 0, 0, 0, 0))]
_MARGINS = {"sensitivity": (0.9185, 1.0887), "specificity": (0.8488, 1.1781)}

# (arguments, expected columns, absolute tolerance for the rounding of the published value)
EXAMPLES = [
    *(
        ({"metric": metric, parameter: value}, {"n": n}, 0)
        for metric, parameter, sizes in _SIZES
        for value, n in sizes.items()
    ),
    *(
        ({"metric": metric, **model}, {"power": power}, 5e-4)
        for model, powers in _POWERS
        for metric, power in zip(_METRICS, powers, strict=True)
    ),
    *(
        ({"metric": metric, "power": 0.9, **COLORECTAL}, {"margin_low": low, "margin_high": high}, 5e-5)
        for metric, (low, high) in _MARGINS.items()
    ),
]

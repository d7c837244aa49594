"""Which way a score is better."""

import re

from mmtrain.errors import ConfigError, Mistake, suggest

_RULES = {
    "less": r"loss|error|distance|(\b|_)(r?mse|mae|fid|l1|l2|linf)(\b|_)",
    "greater": r"acc|top|au[cr]|precision|recall|f1|iou|dice|(\b|_)(r2|map|ar|asr)(\b|_)",
}


def rule_for(name: str, rule: str | None) -> str:
    """`rule` if it is given and valid, else the one that the score's name implies."""
    if rule is None:
        rule = next((rule for rule, pattern in _RULES.items() if re.search(pattern, name.lower())), None)
        if rule is None:
            raise ConfigError(Mistake(f"Say which way {name!r} is better: rule='less' or rule='greater'.", "rule"))
    if rule not in _RULES:
        raise ConfigError(Mistake(f"There is no rule {rule!r}.{suggest(rule, _RULES)}", "rule"))
    return rule


def gain(score: float, over: float, rule: str) -> float:
    """How much better `score` is. It is NaN, which compares as no gain, for a score that is NaN."""
    return score - over if rule == "greater" else over - score

"""An audit in three sentences: how good the scores are, whether that can be trusted, and where they are weakest."""

from collections.abc import Sequence

from lungate.plurals import counted
from lungate_training.evaluation.bootstrap import Estimate
from lungate_training.evaluation.figures import Figures, of_condition
from lungate_training.evaluation.groups import UNKNOWN as NO_GROUP
from lungate_training.evaluation.shortcuts import FAIL, FEW, UNKNOWN

_CLEAR = 0.02  # a shortfall that is worth a sentence


def conclusion(figures: Figures) -> list[str]:
    """On the target, or else on the first finding."""
    conditions = [figures["target"]] if "all" in figures else list(figures["findings"])
    if not conditions:
        return [
            f"{figures['release']} was run on {counted(figures['films'], 'film')}.",
            "None is labelled for a condition that it decides on, so no shortcut could be looked for.",
            "The tables give only the extent of opacity and the lung masks.",
        ]
    own = of_condition(figures, conditions[0])
    checks = own["shortcuts"] | figures["shortcuts"]
    return [_how_good(figures["release"], conditions[0], own["all"], "film"), _how_sound(checks), _weakest(own)]


def live_conclusion(rows: Sequence[Figures]) -> list[str]:
    """On the release and the condition that have the most studies."""
    row = max((row for row in rows if row["month"] == "all"), key=lambda row: row["studies"], default=None)
    if row is None:
        return ["No study has both a score and an outcome."]
    return [
        _how_good(row["release"], row["condition"], row | {"films": row["studies"]}, "study result"),
        f"Its probabilities add up to {row['expected_positives']:,.1f} positives, and there were {row['positives']:,}.",
        "No shortcut was looked for, since that takes the films or a table of their scores.",
    ]


def _how_good(release: str, condition: str, found: Figures, noun: str) -> str:
    positives, negatives = found["positives"], found["films"] - found["positives"]
    having = "that are positive" if condition == "positive" else f"with {condition}"
    if not (positives and negatives):
        flagged = found["sensitivity"]["value"] if positives else 1 - found["specificity"]["value"]
        side = "positive" if positives else "negative"
        return (
            f"{release} flagged {flagged:.0%} of {counted(found['films'], noun)}, which are all {side} "
            f"for {condition}, so nothing shows how well it tells the two apart."
        )
    auc = f", with an AUC of {_short(found['auc'])}" if found["auc"] else ""
    return (
        f"{release} flagged {found['sensitivity']['value']:.0%} of {counted(positives, noun)} {having} "
        f"and {1 - found['specificity']['value']:.0%} of the {negatives:,} others{auc}."
    )


def _how_sound(checks: dict[str, Figures]) -> str:
    failed, unsure = ([name for name in checks if checks[name]["verdict"] == each] for each in (FAIL, UNKNOWN))
    if failed:
        why = f"{len(failed)} of {len(checks)} checks failed: {_named(failed)}"
        return f"These figures may not hold elsewhere, because {why}."
    if unsure:
        return f"No check failed, but {len(unsure)} of {len(checks)} could not tell: {_named(unsure)}."
    if "lungs_blanked" not in checks:
        return "No shortcut was found, but scores alone cannot show one that lies in the pictures."
    return f"None of the {len(checks)} checks found a shortcut."


def _weakest(own: Figures) -> str:
    """A group counts only if its whole interval lies clearly under the overall figure, since many are compared."""
    shortfalls, compared = [], []
    for grouping, groups in own["by"].items():
        known = {name: group for name, group in groups.items() if name != NO_GROUP}
        if len(groups) < 2 or not known:
            continue
        compared.append(grouping)
        for name, group in known.items():
            positives, negatives = group["positives"], group["films"] - group["positives"]
            films = {"auc": min(positives, negatives), "sensitivity": positives, "specificity": negatives}
            for figure, count in films.items():
                if count >= FEW and group[figure] and own["all"][figure]:
                    shortfalls.append((own["all"][figure]["value"] - group[figure]["high"], grouping, name, figure))
    if not shortfalls:
        return "No group of films is large enough, or set apart from the rest, to show where it is weakest."
    shortfall, grouping, name, figure = max(shortfalls)
    if shortfall < _CLEAR:
        return f"No group by {_named(compared, 'or')} is clearly worse than the whole."
    found, overall = own["by"][grouping][name][figure], own["all"][figure]["value"]
    return (
        f"It is weakest where the {_named([grouping])} is {name}: the {figure.replace('auc', 'AUC')} there is "
        f"{_short(found)}, against {overall:.2f} overall."
    )


def _named(keys: Sequence[str], last: str = "and") -> str:
    *first, final = (key.replace("_", " ") for key in keys)
    return f"{', '.join(first)} {last} {final}" if first else final


def _short(found: Estimate) -> str:
    return "{value:.2f} ({low:.2f} to {high:.2f})".format(**found)

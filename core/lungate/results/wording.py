"""A result in sentences. The table, the page, the e-mail and the DICOM objects all take their words from here."""

from lungate.results.film import Decision, Scores


def disease(scores: Scores) -> str:
    return "COVID-19" if scores.target == "covid" else scores.target.replace("_", " ")


def headline(scores: Scores) -> str:
    name = disease(scores)
    words = {Decision.SUSPECTED: f"{name} suspected", Decision.NOT_SUSPECTED: f"{name} not suspected"}
    return words.get(scores.decision, f"Indeterminate for {name}")


def figures(scores: Scores) -> str:
    return (
        f"Probability {scores.probability:.1%} against a threshold of {scores.threshold:.1%}, "
        f"where {scores.prevalence:.0%} of patients have it. Anomaly percentile {scores.anomaly_percentile:.0f}."
    )


def sentence(words: str) -> str:
    return f"{words[:1].upper()}{words[1:]}."

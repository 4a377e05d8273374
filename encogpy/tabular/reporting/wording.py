"""Scores in plain words."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from encogpy.tabular.insight.canvas import shortened
from encogpy.tabular.report import scores_by_label, short
from encogpy.tabular.reporting.page import Grid

# Each score's name for a reader, whether it is a share, and what it means.
MEANINGS = {
    "mae": ("Average error", False, "How far a prediction is off on average (MAE). Lower is better."),
    "rmse": ("Error, large misses counting more", False, "The root of the mean squared error (RMSE). Lower is better."),
    "median_relative_error": ("Typical error in percent", True, "Half of the predictions are closer than this."),
    "r2": ("Variation explained", True, "The share of the differences between rows that is foreseen (R²)."),
    "total_ratio": ("Predicted total over actual", True, "100% means that the predictions add up to the truth."),
    "accuracy": ("Rows right", True, "How often the likeliest answer is the true one (accuracy)."),
    "hamming_loss": ("Answers wrong", True, "The share of all yes-or-no answers that are wrong."),
    "roc_auc": ("Ranking", True, "How often a true case is ranked above another row (ROC AUC). Chance has 50%."),
    "average_precision": ("Precision over all cut-offs", True, "The share of true cases among the flagged rows."),
    "precision_at_threshold": ("Flagged rows that are true cases", True, "At the cut-off named above (precision)."),
    "recall_at_threshold": ("True cases that are flagged", True, "At the cut-off named above (recall)."),
    "f1_macro": ("Balance over the classes", True, "The mean of F1, in which a rare class counts as much as any."),
    "log_loss": ("Error of the probabilities", False, "It punishes confident mistakes (log loss). Lower is better."),
}
_OF_LABELS = {"precision": "Right when predicted", "recall": "Found", "f1": "F1", "roc_auc": "Ranking"}
MOST_TARGETS = 4
_MOST_LABELS = 30


def quoted(name: object) -> str:
    """A user's name within a sentence."""
    return f"“{shortened(str(name), 60)}”"


def in_a_list(names: Sequence[str], most: int = 12, conjunction: str = "and") -> str:
    """Users' names within a sentence."""
    words = [*map(quoted, names[:most]), *([f"{len(names) - most:,} more"] if len(names) > most else [])]
    return f" {conjunction} ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    """With enough digits that a rare event is not 0%, nor a nearly sure one 100%."""
    distance = min(abs(share), abs(1 - share))
    digits = 0 if distance > 0.095 or distance < 1e-9 else 1 if distance > 0.001 else 3
    return f"{round(100 * share, digits) + 0.0:,.{digits}f}%"


def _suffixes(scores: Mapping[str, Any], targets: Sequence[str]) -> dict[str, str]:
    """What ends the names of each target's scores."""
    is_one = "accuracy" in scores or len(targets) == 1
    return {"": targets[0]} if is_one else {f"[{target}]": target for target in targets[:MOST_TARGETS]}


def headlines_for(scores: Mapping[str, Any], targets: Sequence[str]) -> Iterator[str]:
    """What a reader of one sentence should know."""
    baseline, spread = scores["baseline"], scores["spread"]
    for suffix, target in _suffixes(scores, targets).items():
        judge = ("log_loss" if "accuracy" in scores else "rmse") + suffix
        if judge not in scores or judge not in baseline:
            continue
        # The parts' spread is about twice the standard error of their mean.
        is_better = scores[judge] < baseline[judge] - min(spread.get(judge, 0) / 2, 0.05 * baseline[judge])
        verdict = "" if is_better else " That is no clear gain, so do not rely on this model."
        if "accuracy" not in scores:
            ours, theirs = scores["mae" + suffix], baseline["mae" + suffix]
            yield (
                f"Predictions of {quoted(target)} are off by {short(ours)} on average. Always guessing the average "
                f"would be off by {short(theirs)}.{verdict}"
            )
        elif "recall_at_threshold" in scores:
            yield (
                f"The model finds {percent(scores['recall_at_threshold'])} of the rows where {quoted(target)} is "
                f"{quoted(scores['positive'])}. Of the rows that it flags, {percent(scores['precision_at_threshold'])} "
                f"are such, against {percent(baseline['average_precision'])} of all rows.{verdict}"
            )
        else:
            what = "every label right" if "hamming_loss" in scores else f"{quoted(target)} right"
            yield (
                f"The model gets {what} in {percent(scores['accuracy'])} of the rows. Always giving the commonest "
                f"answer would in {percent(baseline['accuracy'])}.{verdict}"
            )


def score_grids(scores: Mapping[str, Any], targets: Sequence[str]) -> Iterator[Grid]:
    """The scores beside the baseline's, and those of each class or label."""
    for suffix, target in _suffixes(scores, targets).items():
        rows = []
        for score, (name, is_share, meaning) in MEANINGS.items():
            if score + suffix in scores and not (score == "f1_macro" and "positive" in scores):
                values = (found.get(score + suffix) for found in (scores, scores["baseline"]))
                cells = ("" if value is None else percent(value) if is_share else short(value) for value in values)
                rows.append((name, *cells, meaning))
        yield Grid(("", "Model", "Baseline", "What it means"), rows, shortened(target, 60) if suffix else "", (0, 3))
    if (labels := scores_by_label(scores)) and "positive" not in scores:
        shown = [score for score in _OF_LABELS if any(score in found for found in labels.values())]
        rows = [
            (shortened(label, 40), *(percent(found[score]) if score in found else "" for score in shown))
            for label, found in list(labels.items())[:_MOST_LABELS]
        ]
        more = f", the first {len(rows)} of {len(labels):,}" if len(labels) > len(rows) else ""
        yield Grid(("", *(_OF_LABELS[score] for score in shown)), rows, f"One by one{more}")

"""The estimators for scikit-learn, in the pickles of releases 0.3.0 and 0.4.0."""

from typing import Any


def upgrade_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Add what an estimator now has and remembers. Its class has kept its path, so it calls this itself."""
    state = {"effort": "quick"} | state  # Release 0.3.0 had no other.
    if "model_" not in state:
        return state
    return {"_structure": {}, "_has_learned_hours": False, "_state": None} | state

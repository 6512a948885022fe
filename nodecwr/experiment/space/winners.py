"""`winners.yaml` is a searched space without its search, and with cases that give each cell its best settings."""

from pathlib import Path
from typing import Any

from nodecwr.experiment.space.cell import Cell
from nodecwr.experiment.space.files import write_document
from nodecwr.experiment.space.keys import select_keys
from nodecwr.experiment.space.plan import Plan
from nodecwr.experiment.space.sections import Keys


def write_winners(plan: Plan, name: str, winners: list[tuple[Cell, dict[int, Keys]]], path: Path) -> None:
    """Write the file, or remove an earlier invocation's if no search has a winner.

    Args:
        plan: The plan that was searched.
        name: The sweep's name.
        winners: Each cell, with the parameters of its best trials by their numbers.
        path: Where to write.
    """
    tuning = plan.space.tune
    if not (tuning and winners):
        path.unlink(missing_ok=True)
        return
    document = plan.space.to_document()
    del document["tune"]
    has_calibration_nodes = any(cell.needs_calibration for cell in plan.cells)
    document["set_aside"] = "test and calibration" if has_calibration_nodes else "test"
    document["about"] = f"The settings that won on validation nodes in the sweep {name}."
    for cell, params_of_trial in winners:
        condition = {"data": cell.keys["data"]} | select_keys(cell.written, plan.varied_keys)
        if tuning.is_frontier:
            document["cases"] += _frontier_cases(cell, condition, params_of_trial)
        else:
            document["cases"] += [{"when": condition, "base": params} for params in params_of_trial.values()]
    write_document(document, path)


def _frontier_cases(cell: Cell, condition: Keys, params_of_trial: dict[int, Keys]) -> list[dict[str, Any]]:
    """Turn the cell into one `method` for each point of its frontier, such as `trial 7`."""
    prefix = cell.written.get("method", "trial")
    params_of_method = {f"{prefix} {number}": params for number, params in params_of_trial.items()}
    cases = [{"when": condition, "grid": {"method": list(params_of_method)}}]
    for method, params in params_of_method.items():
        cases.append({"when": condition | {"method": method}, "base": params})
    return cases

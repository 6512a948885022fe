"""`winners.yaml`: a searched space with no search in it, and cases that give each cell its best settings."""

from pathlib import Path

from nodecwr.experiment.space.files import write_document
from nodecwr.experiment.space.plan import Cell, Plan
from nodecwr.experiment.space.sections import Keys


def write_winners(plan: Plan, name: str, winners: list[tuple[Cell, dict[int, Keys]]], path: Path) -> None:
    """`winners` has each cell's best settings by trial. Each point of a frontier becomes a `method`."""
    if not (winners and plan.space.tune):
        path.unlink(missing_ok=True)
        return
    document = plan.space.to_document()
    del document["tune"]
    calibrated = any(cell.needs_calibration for cell in plan.cells)
    document["set_aside"] = "test and calibration" if calibrated else "test"
    document["about"] = f"The settings that won on validation nodes in the sweep {name}."
    for cell, best in winners:
        when = {"data": cell.data} | {key: cell.written[key] for key in plan.varied_keys if key in cell.written}
        if plan.space.tune.is_frontier:
            points = {f"{cell.written.get('method', 'trial')} {number}": params for number, params in best.items()}
            document["cases"].append({"when": when, "grid": {"method": list(points)}})
            document["cases"] += [{"when": when | {"method": point}, "base": own} for point, own in points.items()]
        else:
            document["cases"] += [{"when": when, "base": params} for params in best.values()]
    write_document(document, path)

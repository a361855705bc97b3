"""The files of a result."""

import json
import math
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pyarrow as pa

from pyro_gsnn.core.files import atomic_file, write_text
from pyro_gsnn.data.database.schema_file import SCHEMA_FILE, fitted_schema, write_schema
from pyro_gsnn.evaluation.by_period import Period
from pyro_gsnn.evaluation.measures import Score
from pyro_gsnn.reporting.folder import FILES, MODEL
from pyro_gsnn.reporting.outcome import Outcome
from pyro_gsnn.reporting.params import run_params
from pyro_gsnn.reporting.predictions import predictions_table, write_csv, write_parquet
from pyro_gsnn.reporting.report import render_report


def _finite(value: float) -> float | None:
    """JSON has no infinity and no NaN."""
    return value if math.isfinite(value) else None


def _with_interval(score: Score) -> dict[str, float | None]:
    low, high = score.interval or (math.nan, math.nan)
    return {"value": _finite(score.value), "low": _finite(low), "high": _finite(high)}


def _period_document(period: Period) -> dict[str, Any]:
    scores = {who: {key: _finite(x) for key, x in each.items()} for who, each in period.scores.items()}
    return {"from": period.first, "to": period.last, "labels": period.labels, **scores}


def _metrics_document(outcome: Outcome) -> dict[str, Any]:
    document: dict[str, Any] = {name: _finite(x) for name, x in outcome.metrics.items()}
    document |= {
        "model": outcome.classifier.name,
        "task": outcome.task.name,
        "runs": len(outcome.seeds),
        "seeds": outcome.seeds,
        "stop_reason": outcome.classifier.history_.stop_reason,
        "interrupted": outcome.interrupted,
        "predicted_shares": outcome.class_shares,
        "findings": outcome.classifier.findings_,
        "warnings": outcome.loaded.reading.warnings + outcome.warnings,
    }
    if outcome.seen is not None:
        document["params"] = run_params(outcome.classifier, outcome.graph) | outcome.job
        if whole := outcome.whole:
            document["params"] |= {"num_nodes": whole.num_nodes, "num_edges": whole.num_edges}
    if calibration := outcome.classifier.calibration_:
        document["calibration"] = {"basis": calibration.basis, "labels": calibration.labels}
    if sets := outcome.review.sets:
        document["sets"] = {"level": sets.coverage, "warnings": sets.warnings}
    if intervals := outcome.review.intervals:
        document["intervals"] = {"level": intervals.coverage, "warnings": intervals.warnings}
    if check := outcome.review.check:
        classes = zip(outcome.class_names, check.labels.tolist(), check.covered.tolist(), strict=True)
        by_class = {
            name: {"labels": count, "coverage": hits / count} for name, count, hits in classes if count
        }
        document["sets"] |= {"basis": check.basis, "by_class": by_class}
    if verdict := outcome.verdict:
        document["verdict"] = {
            "basis": verdict.evidence.plan.method,
            "labels": verdict.evidence.count,
            "beats_rivals": not verdict.doubts,
            "representative": verdict.representative,
        }
        for entry in (verdict.model, *verdict.rivals):
            document["verdict"][entry.key] = {
                key: _with_interval(score) for key, score in entry.by_key.items()
            }
        if verdict.periods:
            document["verdict"]["periods"] = list(map(_period_document, verdict.periods))
    return document


def _write_predictions(table: pa.Table, csv_file: Path, parquet_file: Path) -> None:
    # New files each time: the draft's earlier ones may already be linked into the result.
    for path, write in ((csv_file, write_csv), (parquet_file, write_parquet)):
        with atomic_file(path) as draft:
            write(table, draft)


def write_outcome(outcome: Outcome, folder: Path) -> None:
    """Write into a draft folder. The model goes too, unless it was loaded from a saved one."""
    folder.mkdir(parents=True, exist_ok=True)
    if outcome.seen is not None:
        outcome.classifier.save(folder / MODEL)
        if schema := fitted_schema(outcome.graph.encoding):
            write_schema(schema, folder / SCHEMA_FILE)
    if outcome.origin:
        outcome.origin.write(folder)
    csv_file, parquet_file, metrics_file, report_file = (folder / name for name in FILES)
    write_text(metrics_file, json.dumps(_metrics_document(outcome), indent=1) + "\n")
    if outcome.whole:  # A cluster's workers write their own predictions.
        write_text(report_file, render_report(outcome))
        return
    with ThreadPoolExecutor(1) as beside:  # Arrow works outside Python's lock
        writing = beside.submit(_write_predictions, predictions_table(outcome), csv_file, parquet_file)
        write_text(report_file, render_report(outcome))
        writing.result()

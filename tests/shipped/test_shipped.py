"""The shipped results match the current engine and study definitions."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from support import make_small_study, run_without_progress

from cfsim_app import SITE
from cfsim_core import CfsimError
from cfsim_core.estimators import Estimates
from cfsim_core.execution.replication import run_replication
from cfsim_core.lessons import LESSONS, PRECOMPUTED_STUDIES
from cfsim_core.measures.average import measure_average
from cfsim_core.published import check
from cfsim_core.results.batch import Batch
from cfsim_core.shipped.precomputed import RESULTS_DIRECTORY, PrecomputedStudy
from cfsim_core.shipped.probes import measure_drift
from cfsim_core.storage.keys import RepetitionKey
from cfsim_core.storage.store import Store

# Rounding differs between processors and changes a few splits. A different seed gives a drift of about 1.
TOLERANCE = 0.05
REBUILD_HINT = "run `make shipped`"


def recompute_replication(cells, index):
    """Recompute replication `index` of `cells`, a mapping from cell index to cell."""
    store = Store()
    for source in {cell.source for cell in cells.values()}:
        methods = [cell.method for cell in cells.values() if cell.source == source]
        keys = [RepetitionKey(method.as_stored, r) for method in methods for r in method.repetitions]
        store.write(source, index, run_replication(source, index, keys)[0])
    return [(cell_index, Batch(cell, store).load_replications([index])) for cell_index, cell in cells.items()]


def select_test_cells(precomputed):
    """Select every method in the first small scenario, and the first method in each other design."""
    small_cells = {
        index: cell
        for index, cell in enumerate(precomputed.study.cells)
        if cell.source.n <= 3000 and (cell.method.folds or 0) <= 5
    }
    first = next(iter(small_cells.values()))
    is_cheap = lambda cell: cell.source.n == first.source.n and cell.method == first.method  # noqa: E731
    selected = {index: cell for index, cell in small_cells.items() if cell.source == first.source or is_cheap(cell)}
    return dict(list(selected.items())[:1]) if first.method.repeats == 100 else selected


@pytest.mark.parametrize("name", PRECOMPUTED_STUDIES)
def test_results_are_complete_and_match_engine_and_study(name):
    precomputed = PRECOMPUTED_STUDIES[name]
    assert precomputed.is_current, REBUILD_HINT
    counts = precomputed.read_measures()
    assert list(counts["reps"] + counts["failed"]) == [cell.reps for cell in precomputed.study.cells]
    assert list(precomputed.read_table("probes").groupby("cell")["replication"].nunique()) == list(counts["reps"])


@pytest.mark.parametrize("name", [name for name in PRECOMPUTED_STUDIES if name != "large-dr"])
def test_recomputed_replication_matches_shipped_probes(name):
    cells = select_test_cells(PRECOMPUTED_STUDIES[name])
    last_index = min(cell.reps for cell in cells.values()) - 1
    shipped, recomputed = PRECOMPUTED_STUDIES[name].read_table("probes"), recompute_replication(cells, last_index)
    assert measure_drift(shipped, recomputed) < TOLERANCE, REBUILD_HINT


def test_measures_and_derived_tables_match_recomputation():
    lesson = LESSONS[8]
    shipped = lesson.build_panels(**lesson.defaults | {"reps": 10})
    for old, new in zip(shipped, lesson.build_live_panels(run_without_progress(shipped[0].study)), strict=True):
        float_columns = [name for name in new.table.select_dtypes("float") if new.table[name].notna().all()]
        old_rows, new_rows = (
            panel.table.sort_values(["method", "reps"])[float_columns].to_numpy() for panel in (old, new)
        )
        assert old_rows == pytest.approx(new_rows, abs=0.003), REBUILD_HINT
    probes = PRECOMPUTED_STUDIES["karim-mondol"].read_table("probes", cell=1)
    expected = PRECOMPUTED_STUDIES["karim-mondol"].read_measures().iloc[1]
    for name, measure in measure_average(
        Estimates(*probes[["estimate", "se"]].to_numpy().T), probes["truth"].iloc[0]
    ).items():
        assert (measure.value, measure.mcse) == pytest.approx((expected[name], expected[f"{name}_mcse"]), rel=1e-4), (
            REBUILD_HINT
        )


def test_small_method_change_is_detected_as_stale():
    precomputed = PRECOMPUTED_STUDIES["estimand"]
    changed = precomputed.study.replace_settings(min_leaf=2).cells[0]
    assert measure_drift(precomputed.read_table("probes"), recompute_replication({0: changed}, 0)) > TOLERANCE
    assert not replace(precomputed, study=precomputed.study.replace_settings(trees=201)).is_current


def test_results_are_under_ten_megabytes_without_extra_directories():
    assert {directory.name for directory in RESULTS_DIRECTORY.iterdir()} == set(PRECOMPUTED_STUDIES)
    assert sum(file.stat().st_size for file in RESULTS_DIRECTORY.rglob("*")) < 10e6


def test_saved_tables_match_results(tmp_path):
    precomputed = PrecomputedStudy(
        "example",
        make_small_study(n=[60, 120], reps=[3, 2], learner="t,dr", procedure="full,split", clip=[0.01, 0.1]),
        results_directory=tmp_path,
    )
    with pytest.raises(CfsimError, match="missing"):
        precomputed.read_table("summary")
    precomputed.save_tables(results := run_without_progress(precomputed.study))
    selected = {"n": 120, "learner": "dr", "procedure": "full", "clip": 0.1}
    assert precomputed.read_measures(**selected)["rmse_mcse"].item() == results.batch(**selected).measures["rmse"].mcse
    assert precomputed.select_study(**selected).cells == [results.batch(**selected).cell]
    assert np.isin(
        precomputed.read_table("probes", replication=1, **selected)["estimate"], results.estimates(**selected)[1]
    ).all()


def test_paper_check_joins_matching_published_values():
    cells = check.build_okasa_cells().set_index(["dgp", "n", "method"])["paper"]
    assert len(cells) == 12 * (6 * 3 + 1)
    assert (cells["main", 500, "DR · outcome-in-sample"], cells["main", 32000, "DR · cross-fit"]) == (0.817, 0.409)
    tmle = check.build_karim_mondol_cells().set_index(["procedure", "n", "folds"])["relative_se_error_paper"]
    assert (tmle["in-sample", 3000, 1], tmle["cross-fit", 3000, 3]) == (-6.65, -2.97)


def test_rank_correlation_matches_spearman():
    cells = check.build_okasa_cells()
    expected = [rows["value"].corr(rows["paper"], "spearman") for _, rows in cells.groupby(["dgp", "n"], sort=False)]
    assert list(pd.DataFrame(check.compute_template_values()["groups"])["rank_correlation"]) == pytest.approx(expected)


def test_paper_check_page_matches_rendered_markdown():
    assert (SITE / "docs" / "paper-check.md").read_text(encoding="utf-8") == check.render_markdown(), REBUILD_HINT

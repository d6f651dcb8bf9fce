"""The tables and text of the paper check, for the app's page and for docs/paper-check.md."""

from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from cfsim_core.measures import MEASURES
from cfsim_core.measures.estimate import compute_t_margin
from cfsim_core.plots.averages import PROCEDURE_LABELS
from cfsim_core.published import karim_mondol
from cfsim_core.published.karim_mondol import KARIM_MONDOL, compare_with_karim_mondol
from cfsim_core.published.okasa import OKASA, compare_with_okasa, compute_dr_gaps, measure_agreement
from cfsim_core.reporting.markdown import MarkdownTemplate, format_markdown_table, format_number
from cfsim_core.studies.describe import describe_provenance

MAIN_TOLERANCE, MIN_RANK_CORRELATION = 0.12, 0.9
_TEMPLATE = MarkdownTemplate(Path(__file__).parent / "check.md")
_DECIMALS = {"model_se": 5, "relative_se_error": 1, "coverage": 3}


def render_section(section: str) -> str:
    return _TEMPLATE.render_section(section, **compute_template_values())


def build_okasa_cells(measure: str = "rmse") -> pd.DataFrame:
    return compare_with_okasa(OKASA.read_table("summary", measure=measure))


def build_karim_mondol_cells() -> pd.DataFrame:
    return compare_with_karim_mondol(KARIM_MONDOL.read_table("folds"))


@cache
def compute_template_values() -> dict[str, Any]:
    cells, gaps, tmle = build_okasa_cells(), compute_dr_gaps().query("against == 'full'"), build_karim_mondol_cells()
    main, groups = cells.query("dgp == 'main'"), measure_agreement(cells)
    significant_signs = np.sign(gaps["gap"]) * (gaps["gap"].abs() > compute_t_margin(gaps["gap_mcse"], gaps["reps"]))
    split = tmle.query("procedure != 'in-sample'")
    return {
        "okasa_settings": describe_provenance(OKASA.study, OKASA.metadata["engine"]),
        "tmle_settings": describe_provenance(KARIM_MONDOL.study, KARIM_MONDOL.metadata["engine"]),
        "main": main.to_dict("records"),
        "main_misses": main[main["difference_pct"].abs() > 100 * MAIN_TOLERANCE].to_dict("records"),
        "median": cells["difference_pct"].abs().median(),
        "design_medians": cells["difference_pct"].abs().groupby(cells["dgp"], sort=False).median().to_dict(),
        "groups": groups.to_dict("records"),
        "rank_misses": groups[groups["rank_correlation"] < MIN_RANK_CORRELATION].to_dict("records"),
        "wins": gaps[significant_signs < 0].groupby("dgp", sort=False)["n"].agg(list).to_dict(),
        "main_gaps": gaps.query("dgp == 'main'").to_dict("records"),
        "dr": OKASA.read_measures(dgp="main", learner="dr", n=2000).set_index("procedure")["rmse"].to_dict(),
        "unsplit": tmle.query("procedure == 'in-sample'").to_dict("records"),
        "max_coverage_gap": (split["coverage"] - split["coverage_paper"]).abs().max(),
    }


def _format_comparison(value: float, mcse: float, paper: float, decimals: int = 3) -> str:
    formatted = f"{format_number(value, f'.{decimals}f')} ({mcse:.{decimals}f})"
    return formatted if np.isnan(paper) else f"{formatted} / {format_number(paper, f'.{decimals}f')}"


def build_okasa_table(cells: pd.DataFrame) -> pd.DataFrame:
    """Pivot the `cells` of one design and measure to a row per method and a column per N."""
    rows = cells.to_dict("records")
    labelled = cells.assign(
        text=[_format_comparison(row["value"], row["mcse"], row["paper"]) for row in rows],
        column=[f"N = {row['n']:,}, {row['reps'] + row['failed']} replications" for row in rows],
    )
    table = labelled.pivot_table("text", "paper_name", "column", aggfunc="first", sort=False)
    return table.rename_axis(index="Method", columns=None).reset_index()


def build_agreement_table(cells: pd.DataFrame) -> pd.DataFrame:
    table = measure_agreement(cells)
    columns = {"Design": table["dgp"], "N": table["n"].map("{:,}".format)}
    columns |= {
        f"{name.title()} difference": table[f"{name}_pct"].map("{:.1f}%".format) for name in ("median", "largest")
    }
    return pd.DataFrame(columns | {"Rank correlation": table["rank_correlation"].map("{:.2f}".format)})


def build_dr_table() -> pd.DataFrame:
    gaps = compute_dr_gaps().query("against == 'full'")
    labelled = gaps.assign(
        text=[
            f"{format_number(gap, '+.4f')} ({mcse:.4f})"
            for gap, mcse in zip(gaps["gap"], gaps["gap_mcse"], strict=True)
        ],
        column=gaps["n"].map("N = {:,}".format),
    )
    table = labelled.pivot_table("text", "dgp", "column", aggfunc="first", sort=False).fillna("")
    return table.rename_axis(index="Design", columns=None).reset_index()


def build_karim_mondol_table() -> pd.DataFrame:
    rows = [
        {
            "N": f"{row['n']:,}",
            "Splitting": PROCEDURE_LABELS[row["procedure"]] + f", {row['folds']} folds" * (row["folds"] > 1),
        }
        | {
            "Empirical SE" if name == "sd" else MEASURES[name].title: _format_comparison(
                row[name], row[f"{name}_mcse"], row[f"{name}_paper"], _DECIMALS.get(name, 4)
            )
            for name in karim_mondol.COMPARED_MEASURES
        }
        for row in build_karim_mondol_cells().to_dict("records")
    ]
    return pd.DataFrame(rows)


def render_markdown() -> str:
    cells = build_okasa_cells()
    designs = (
        f"### `{dgp}`\n\n{format_markdown_table(build_okasa_table(rows))}"
        for dgp, rows in cells.groupby("dgp", sort=False)
    )
    parts = [
        f"# {_TEMPLATE.title}",
        render_section("About"),
        *(
            "## Okasa's meta-learners",
            render_section("Okasa"),
            render_section("Okasa: misses"),
            compute_template_values()["okasa_settings"],
        ),
        *(format_markdown_table(build_agreement_table(cells)), f"RMSE follows. {render_section('Key')}", *designs),
        *(
            "## Does cross-fitting ever beat out-of-bag nuisances?",
            render_section("Out-of-bag"),
            render_section("Out-of-bag: key"),
        ),
        format_markdown_table(build_dr_table()),
        *(
            "## Karim and Mondol's TMLE",
            render_section("Karim and Mondol"),
            compute_template_values()["tmle_settings"],
            render_section("Key"),
        ),
        format_markdown_table(build_karim_mondol_table()),
        *("## Departures", render_section("Departures")),
    ]
    return "\n\n".join(parts) + "\n"

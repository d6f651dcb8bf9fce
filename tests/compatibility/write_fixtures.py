"""Write the fixtures. Run this with an unpacked copy of the release (commit e084a8c) on PYTHONPATH.

The imports below are the release's own, so they do not follow later renames. The arguments choose among the groups
`numbers`, `formats`, `pages` and `output` (of the scripts that `pages` exports).
"""

import json
import os
import re
import shutil
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path
from urllib.parse import urlencode

import released_cases as cases
from cfsim_core.store import _series

from cfsim_core import Study, dump_study
from cfsim_core.lessons import LESSONS

RELEASE = cases.APP.parent
TINY = "n=150&p=5&trees=8&validation=40&reps=3&curve_reps=2&sizes=100,200&repeats=2&fold_counts=3,4&seed=9"
LINKS = [
    f"lab?{TINY}&view=errors&dgp=step&learner=t,r&procedure=split&covariate=2&share=0.4&noise=0.5&percentile=30",
    f"convergence?{TINY}&over=share&shares=0.25,0.5&learner=t&measure=sd&min_leaf=2&confounding=0.25",
    f"cost?{TINY}&learner=r&procedure=k-fold&base_learner=glm&final_learner=forest&shown_n=100&folds=4&clip=0.05",
    f"inside?{TINY}&part=data&replication=2&learner=t,x&replayed=X · split",
    f"forests?{TINY}&view=kernel&dgp=main&learner=causal-forest&criterion=het&covariate=1&percentile=40",
    f"splits?{TINY}&view=intervals&sizes=300&learner=aipw&base_learner=glm&contrast=risk-ratio&measure=coverage",
    "nhanes?view=cost&fold_counts=3&base_learner=glm&repeats=1&seed=9",
    "paper_check?view=dr&dgp=zero&measure=sd&tmle_measure=coverage",
    "glossary?view=designs&dgp=step",
]
SCRIPT_LINKS = {
    **{f"lab_{view}": f"lab?{TINY}&view={view}&learner=t,dr" for view in ("ranking", "errors", "people")},
    **{f"inside_{part}": f"inside?{TINY}&part={part}" for part in ("data", "method")},
    **{f"forests_{view}": f"forests?{TINY}&view={view}&learner=causal-forest" for view in ("intervals", "kernel")},
    **{
        f"splits_{view}": f"splits?{TINY}&view={view}&sizes=300&procedure=cross-fit&fold_counts=3&base_learner=glm"
        for view in ("intervals", "repetitions", "seeds", "diagrams")
    },
    "splits_cost": f"splits?{TINY}&view=cost&sizes=300&procedure=in-sample&reps=1",
    "convergence": f"convergence?{TINY}&learner=t",
    "lesson_1_question": "lesson_1?view=question",
    "lesson_5": "lesson_5?view=answer",
    "lesson_8": "lesson_8?view=answer",
    "your_data": "your_data",
}


def write_json(name, content):
    text = json.dumps(content, indent=1, ensure_ascii=False)
    text = re.sub(r"\[\s+([^\[\]{}\"]*?)\s+\]", lambda match: f"[{' '.join(match[1].split())}]", text)
    (cases.FIXTURES / f"{name}.json").write_text(text + "\n", encoding="utf-8")


def write_numbers():
    shutil.copy(RELEASE / "examples" / "my_lab.py", cases.EXTENSION)
    write_json("grids", {name: cases.compute_grid(name, name) for name in cases.GRIDS})
    (cell,) = Study(**cases.DOWNLOAD_STUDY).cells
    name, settings = _series(cell.source.identity, cell.method, 2)
    write_json(
        "series", {grid: cases.read_series(grid) for grid in cases.GRIDS} | {"download": {name: settings.decode()}}
    )
    write_json("forests", {name: cases.compute_forest(name) for name in cases.FOREST_SETTINGS})
    write_json("analysis", cases.compute_analysis())
    write_json("estimate", {name: cases.compute_estimate_json(name, ".") for name in cases.ESTIMATE_OPTIONS})


def write_formats():
    (cases.FIXTURES / "cache.db").unlink(missing_ok=True)
    for name, settings in cases.CACHED_STUDIES.items():
        cases.run_study(Study(**settings), "stored").summary().to_csv(cases.FIXTURES / f"{name}.csv", index=False)
    with closing(sqlite3.connect("stored/cache.db")) as connection:
        connection.execute("VACUUM INTO ?", [str(cases.FIXTURES / "cache.db")])
    study = cases.make_study_with_parts()
    (cases.FIXTURES / "study.toml").write_text(dump_study(study), encoding="utf-8")
    write_json("cells", cases.describe_cells(study))
    shipped = RELEASE / "cfsim_core" / "shipped" / "results" / "large-dr"
    shutil.copytree(shipped, cases.FIXTURES / "shipped" / "large-dr", dirs_exist_ok=True)


def write_pages():
    links = list(LINKS)
    for number, lesson in LESSONS.items():
        query = {
            name: next(value for value in control.options if value not in (control.default, None))
            for name, control in lesson.controls.items()
        }
        # The answer of lesson 8 runs a study of its own.
        links.append(f"lesson_{number}?{urlencode(query | {'view': 'question' if number == 8 else 'answer'})}")
    written = {}
    for link in links:
        page, query = link.partition("?")[0], cases.get_query(app := cases.open_link(link))
        assert page == "nhanes" or not app.error, app.error[0].value
        written[page] = urlencode(query, safe=",")
    write_json("links", written)
    (directory := cases.FIXTURES / "scripts").mkdir(exist_ok=True)
    for name, link in SCRIPT_LINKS.items():
        app = cases.open_link(link, [("own-Base learner", "glm")])
        (directory / f"{name}.py.txt").write_text(app.session_state["take away"].recipe().python, encoding="utf-8")


def write_script_output():
    write_json("scripts", {name: cases.run_script(name) for name in SCRIPT_LINKS})


WRITERS = {"numbers": write_numbers, "formats": write_formats, "pages": write_pages, "output": write_script_output}

if __name__ == "__main__":
    assert not Path(__file__).resolve().is_relative_to(RELEASE), "PYTHONPATH must name the release, not this checkout."
    with tempfile.TemporaryDirectory() as working_directory:
        os.chdir(working_directory)
        # As in conftest.py, a download meets a closed port on loopback.
        os.environ.update(CFSIM_CACHE=f"{working_directory}/cache", https_proxy="http://127.0.0.1:9")
        for group in sys.argv[1:]:
            WRITERS[group]()

"""`python -m cfsim_core.cli.rebuild_shipped [NAME ...]` rebuilds the shipped results. An interrupted run resumes."""

import sys
from pathlib import Path

from cfsim_core.errors import CfsimError, SettingsError
from cfsim_core.execution.api import run
from cfsim_core.lessons import PRECOMPUTED_STUDIES
from cfsim_core.published.check import render_markdown

_DOCS_DIRECTORY = Path(__file__).parents[2] / "docs"


def rebuild_results(names: list[str]) -> None:
    if unknown := set(names) - PRECOMPUTED_STUDIES.keys():
        raise SettingsError(f"Unknown results {min(unknown)!r}; choose from {', '.join(PRECOMPUTED_STUDIES)}.")
    for name in names or PRECOMPUTED_STUDIES:
        print(name, file=sys.stderr)
        PRECOMPUTED_STUDIES[name].save_tables(run(PRECOMPUTED_STUDIES[name].study))
    if _DOCS_DIRECTORY.is_dir():
        (_DOCS_DIRECTORY / "paper-check.md").write_text(render_markdown(), encoding="utf-8")


if __name__ == "__main__":
    try:
        rebuild_results(sys.argv[1:])
    except CfsimError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit("Stopped. Finished replications are stored; the same command resumes.")

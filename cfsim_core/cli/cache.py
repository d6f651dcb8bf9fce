"""`cfsim cache`: show and prune the stored results."""

import argparse
from collections import Counter
from typing import Any

from cfsim_core.errors import DamagedStoreError, SettingsError

_FILTERS = ("dgp", "n", "learner", "procedure", "base_learner")


def add_commands(commands: Any) -> None:
    cache = commands.add_parser("cache", help="show or prune stored results", description="Show the stored results.")
    cache.set_defaults(command=_show_cache)
    actions = cache.add_subparsers(metavar="ACTION")
    actions.add_parser("show", help="list what is stored (the default)")
    prune = actions.add_parser("prune", help="delete stored results", description="Delete what meets every condition.")
    for name in _FILTERS:
        prune.add_argument(f"--{name.replace('_', '-')}", metavar="", help="one value, or several with commas")
    prune.add_argument("--outdated", action="store_true", help="results of older engine versions")
    prune.add_argument("--all", action="store_true", help="everything")
    prune.add_argument("--dry-run", action="store_true", help="count the matching results without deleting them")
    prune.set_defaults(command=_prune_cache)


def _show_cache(_: argparse.Namespace) -> None:
    from cfsim_core.storage.store import DiskStore

    store = DiskStore()
    method_counts: Counter[tuple[int, str, int]] = Counter()
    entry_counts = method_counts.copy()
    for series in store.list_series():
        group = (series.settings.get("engine", 0), series.settings.get("dgp", "(damaged)"), series.settings.get("n", 0))
        method_counts[group] += 1
        entry_counts[group] += series.entry_count
    result_count, megabytes = entry_counts.total(), store.n_bytes / 1e6
    print(f"{store.directory}: {result_count:,} results, {megabytes:,.1f} MB. Engine version {store.engine}.")
    if entry_counts:
        print(f"\n{'engine':>6}  {'dgp':<12}{'n':>9}{'methods':>9}{'results':>11}")
    for (engine, dgp, n), count in sorted(entry_counts.items()):
        print(f"{engine:>6}  {dgp:<12}{n:>9,}{method_counts[engine, dgp, n]:>9,}{count:>11,}")


def _prune_cache(options: argparse.Namespace) -> None:
    from cfsim_core.storage.store import DiskStore, delete_database, get_default_cache_directory

    conditions = {name: getattr(options, name) for name in _FILTERS if getattr(options, name) is not None}
    if options.all == bool(conditions or options.outdated):
        raise SettingsError("Say what to prune: either --all, or conditions such as --outdated or --dgp main.")
    try:
        store = DiskStore()
        series_to_delete = [
            series
            for series in store.list_series()
            if all(str(series.settings.get(name)) in text.lower().split(",") for name, text in conditions.items())
            and not (options.outdated and series.settings.get("engine", 0) >= store.engine)
        ]
        count = sum(series.entry_count for series in series_to_delete)
        if options.dry_run:
            print(f"Would delete {count:,} results.")
            return
        store.remove(series_to_delete)
        print(f"Deleted {count:,} results. The cache now takes {store.n_bytes / 1e6:,.1f} MB.")
    except DamagedStoreError:
        if not options.all or options.dry_run:
            raise
        delete_database(get_default_cache_directory())
        print("Deleted the damaged cache.")

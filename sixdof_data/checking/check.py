"""`check`: a take, a session, a folder of sessions, or a built dataset."""

from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from sixdof_data.core.cluster import Cluster, shared_path
from sixdof_data.core.errors import SixdofError
from sixdof_data.core.parallel import Progress, default_workers, run_jobs
from sixdof_data.core.paths import PathLike
from sixdof_data.takes.folders import find_sessions, find_takes, is_take
from sixdof_schemas.built import INDEX_FILE
from sixdof_schemas.findings import Findings, Verdict

_WORTH_WORKERS = 5  # jobs


def check(
    path: PathLike,
    *,
    report: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Findings:
    """A verdict for each take, or for a dataset's tables and each shard. `report` names an HTML page."""
    folder, verdicts = shared_path(path, scheduler), list[Verdict]()
    jobs: Sequence[Any]
    work: Callable[[Any], tuple[Verdict, Any]]
    if (folder / INDEX_FILE).exists() or (folder / "shards").is_dir():
        from sixdof_data.checking.dataset_check import check_shard, plan_dataset_check

        (jobs, verdicts), work = plan_dataset_check(folder, bool(report)), check_shard
    else:
        from sixdof_data.checking.take_check import check_take

        jobs = (
            [folder.resolve()]
            if is_take(folder)
            else [take for one in find_sessions(folder) for take in find_takes(one)]
        )
        work = partial(check_take, portrayed=bool(report))
        if not jobs:
            raise SixdofError(f"{folder} has no takes to check; record one first.")
    page = None
    if report:
        from sixdof_data.checking.html_report import Page

        page = Page(Path(report))
    by_job = {}
    pool = (
        Cluster.at(scheduler, folder) or workers or (default_workers() if len(jobs) >= _WORTH_WORKERS else 1)
    )
    with closing(run_jobs(work, jobs, pool, progress)) as results:
        for job, (verdict, portrait) in results:
            by_job[job] = verdict
            if page and portrait:
                page.add(verdict, portrait)
    findings = Findings(path=str(folder), verdicts=[*verdicts, *(by_job[job] for job in jobs)])
    if page:
        page.write(findings)
    return findings

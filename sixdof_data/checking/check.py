"""`check`: a take, a session, a folder of sessions, or a built dataset."""

from collections.abc import Callable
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

_MIN_JOBS_FOR_WORKERS = 5  # fewer are done before the workers have started


def check(
    path: PathLike,
    *,
    report: PathLike | None = None,
    workers: int | None = None,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Findings:
    """A verdict for each take, or for a dataset's tables and each shard. `report` names an HTML page."""
    folder = shared_path(path, scheduler)
    for_report = bool(report)
    verdicts: list[Verdict] = []
    jobs: list[Any] = []
    work: Callable[[Any], tuple[Verdict, Any]]
    # Each branch imports only what it needs: pandas, the acoustics and matplotlib are all slow to load.
    if (folder / INDEX_FILE).exists() or (folder / "shards").is_dir():
        from sixdof_data.checking.dataset_check import check_shard, plan_dataset_check

        shard_jobs, tables_verdict = plan_dataset_check(folder, for_report)
        jobs += shard_jobs
        verdicts.append(tables_verdict)
        work = check_shard
    else:
        from sixdof_data.checking.take_check import check_take

        jobs += _takes_in(folder)
        work = partial(check_take, for_report=for_report)
    page = None
    if report:
        from sixdof_data.checking.html_report import Page

        page = Page(Path(report))

    if not workers:
        workers = default_workers() if len(jobs) >= _MIN_JOBS_FOR_WORKERS else 1
    pool = Cluster.at(scheduler, folder) or workers
    verdict_by_job = {}
    with closing(run_jobs(work, jobs, pool, progress)) as results:
        for job, (verdict, summary) in results:
            verdict_by_job[job] = verdict
            if page and summary:
                page.add(verdict, summary)
    verdicts += [verdict_by_job[job] for job in jobs]
    findings = Findings(path=str(folder), verdicts=verdicts)
    if page:
        page.write(findings)
    return findings


def _takes_in(folder: Path) -> list[Path]:
    if is_take(folder):
        return [folder.resolve()]
    takes = [take for session in find_sessions(folder) for take in find_takes(session)]
    if not takes:
        raise SixdofError(f"{folder} has no takes to check; record one first.")
    return takes

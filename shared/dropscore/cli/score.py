"""dropscore score"""

import os
from pathlib import Path
from typing import Annotated

import typer

from dropscore.cli import options
from dropscore.cli.local_runs import open_laptop, resolve_model, work
from dropscore.config.loader import load_config
from dropscore.engine.intake import describe_upload
from dropscore.engine.request import request_run
from dropscore.engine.routing import Route
from dropscore.errors import UsageError
from dropscore.ports import ObjectInfo, Store
from dropscore.state.runs import Status


def score(
    files: Annotated[list[Path], typer.Argument(metavar="FILE...", help="Each file becomes one run.")],
    model: options.ModelOption,
    config: options.ConfigOption = options.DEFAULT_CONFIG,
    pipeline: options.PipelineOption = None,
    workdir: options.WorkdirOption = options.DEFAULT_WORKDIR,
    alerts: options.AlertsOption = False,
    as_json: options.JsonOption = False,
) -> None:
    """Score files on this machine. Run it again to finish an interrupted run."""
    settings = load_config(config)
    name = settings.choose_pipeline(pipeline)
    with open_laptop(settings, workdir, model, alerts) as laptop:
        services = laptop.services
        found = [find_file(services.store, file) for file in files]
        sources = [describe_upload(services, Route(name, info.uri, watched=""), info) for info in found]
        version = resolve_model(laptop, name)
        runs = work(
            laptop,
            lambda: [request_run(services, name, source, version) for source in sources],
            options.target_flags(config, workdir, cloud=False),
            as_json,
        )
    raise typer.Exit(any(run.status != Status.PUBLISHED for run in runs))


def find_file(store: Store, file: Path) -> ObjectInfo:
    path = os.path.abspath(file)  # noqa: PTH100 - a link keeps its own name, which gives the format
    if path != path.encode(errors="replace").decode():
        raise UsageError(f"The name of {file} is not UTF-8; rename the file.")
    if info := store.stat(path):
        if not os.access(path, os.R_OK):
            raise UsageError(f"Cannot read {file}: permission denied.")
        return info
    if file.is_dir():
        raise UsageError(f"{file} is a folder; name its files, or use `dropscore watch`.")
    if file.exists():
        raise UsageError(f"{file} is not a regular file; save its content to one first.")
    raise UsageError(f"There is no file {file}; check the path.")

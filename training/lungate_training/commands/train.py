"""`lungate train`."""

import logging
from pathlib import Path

import click

from lungate.commands.options import EXISTING, data_option
from lungate.commands.table_options import table_options
from lungate.tables.options import TableOptions
from lungate_training.engine import runs, trackers, trainer
from lungate_training.engine.segmenters import open_segmenter, usual_segmenter
from lungate_training.engine.selection import (
    check_classes,
    load_for,
    training_set,
    with_findings,
    with_not_frontal,
    with_synthetic,
)
from lungate_training.engine.starter import fine_tuning, starter_checkpoint
from lungate_training.models.opacity.config import OpacityConfig
from lungate_training.models.registry import make_recipe, recipes
from lungate_training.models.segmenter.config import SegmenterConfig

quick_option = click.option("--quick", is_flag=True, help="A scale that fits two cores, in place of the paper's own.")


def _list(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        width = max(map(len, recipes()))
        for name, recipe in recipes().items():
            click.echo(f"{name:{width}}  {recipe.about}")
        context.exit()


@click.command()
@click.argument("name", metavar="RECIPE", type=click.Choice(list(recipes())))
@data_option(required=False)
@table_options()
@click.option(
    "--out", type=click.Path(path_type=Path, file_okay=False), help="The run's folder. [default: runs/RECIPE]"
)
@click.option(
    "--segmenter",
    type=EXISTING,
    help="A run or ONNX file, to find pose and lungs. [default: a segmenter's run beside --out, else the starter's]",
)
@click.option("--not-frontal", type=EXISTING, help="Pictures that the gate must refuse, in a folder for each kind.")
@click.option("--init", metavar="RUN", help="A trained run of the same shape to start from, or `starter`.")
@click.option("--teacher", "teachers", type=EXISTING, multiple=True, help="A trained run of opacity to distil.")
@click.option("--synthetic", type=EXISTING, help="Also learn from these films, made by `lungate synthesise`.")
@click.option("--log-to", type=click.Choice(trackers.NAMES), multiple=True, help="Also send the curves there.")
@quick_option
@click.option("--seed", type=click.IntRange(0), help="Short for --set seed=N.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change a setting of the recipe.")
@click.option("--show", is_flag=True, help="Print the recipe's settings, and stop.")
@click.option("--list", is_flag=True, is_eager=True, expose_value=False, callback=_list, help="Name the recipes.")
def command(
    name: str,
    data: Path | None,
    reading: TableOptions,
    out: Path | None,
    segmenter: Path | None,
    not_frontal: Path | None,
    init: str | None,
    teachers: tuple[Path, ...],
    synthetic: Path | None,
    log_to: tuple[str, ...],
    quick: bool,
    seed: int | None,
    settings: tuple[str, ...],
    show: bool,
) -> None:
    """Train one model on the training split. Run it again to resume after an interruption."""
    recipe, start = make_recipe(name, quick), Path(init) if init else None
    if init == "starter":
        start = starter_checkpoint(name)
        recipe = fine_tuning(start)
        if isinstance(recipe.model, OpacityConfig):  # so that it keeps what the site has no labels for
            teachers = teachers or (start,)
    elif start and not start.exists():
        raise click.BadParameter(f"{start} does not exist.", param_hint="--init")
    recipe = recipe.changed(settings)
    if seed is not None:
        recipe = recipe.replace(seed=seed)
    if show:
        click.echo(recipe.model_dump_json(indent=2))
        return
    if data is None:
        raise click.UsageError("Missing option '--data'.")
    if recipe.frozen and isinstance(recipe.model, SegmenterConfig) and not (init or recipe.model.backbone):
        raise click.UsageError(f"{name} freezes layers of a trained run: name that with --init.")
    trackers.check_installed(log_to)
    out = out or Path("runs", name)
    accelerator = trainer.start()
    if not accelerator.is_main_process:
        logging.disable(logging.WARNING)
    with accelerator.main_process_first():
        films = load_for(recipe, data, reading)
        opened = open_segmenter(segmenter or usual_segmenter(recipe, out.parent))
        selected = training_set(recipe, films, opened, runs.duplicate_rule(out))
        recipe = with_findings(recipe, selected)
        if not runs.has_begun(out):  # its classes are settled, and a change of them is refused anyway
            check_classes(recipe, selected)
        if synthetic:
            selected = with_synthetic(selected, synthetic)
        if not_frontal and isinstance(recipe.model, SegmenterConfig):
            selected = with_not_frontal(selected, not_frontal)
    trainer.train(
        accelerator, recipe, selected, out, init=start, teachers=teachers, validation=films, log_to=sorted(set(log_to))
    )
    accelerator.end_training()

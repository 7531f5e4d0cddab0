"""`lungate train`."""

import logging
from pathlib import Path

import click
import cv2

from lungate.commands.options import EXISTING, data_option
from lungate.errors import LungateError
from lungate.machine import keep_freed_memory
from lungate.repository import locate
from lungate_training import trainer
from lungate_training.data.duplicates import training_films
from lungate_training.data.films import load_films
from lungate_training.models.base import Material
from lungate_training.recipes import RECIPES

log = logging.getLogger(__name__)


def _list(context: click.Context, _: click.Parameter, wanted: bool) -> None:
    if wanted:
        for name, make in RECIPES.items():
            click.echo(f"{name:{max(map(len, RECIPES))}}  {make.__doc__}")
        context.exit()


@click.command()
@click.argument("name", metavar="RECIPE", type=click.Choice(list(RECIPES)))
@data_option(required=False)
@click.option(
    "--out", type=click.Path(path_type=Path, file_okay=False), help="The run's folder. [default: runs/RECIPE]"
)
@click.option(
    "--segmenter", type=EXISTING, help="A run or ONNX file. [default: lung-unet beside --out, else the starter's]"
)
@click.option("--not-frontal", type=EXISTING, help="Pictures that the gate must refuse, in a folder for each kind.")
@click.option("--init", type=EXISTING, help="A trained run of the same shape to start from.")
@click.option("--seed", type=click.IntRange(0), help="Short for --set seed=N.")
@click.option("--set", "settings", multiple=True, metavar="NAME=VALUE", help="Change a setting of the recipe.")
@click.option("--show", is_flag=True, help="Print the recipe's settings, and stop.")
@click.option("--list", is_flag=True, is_eager=True, expose_value=False, callback=_list, help="Name the recipes.")
def command(
    name: str,
    data: Path | None,
    out: Path | None,
    segmenter: Path | None,
    not_frontal: Path | None,
    init: Path | None,
    seed: int | None,
    settings: tuple[str, ...],
    show: bool,
) -> None:
    """Train one model on the training split. Run it again to resume after an interruption."""
    recipe = RECIPES[name]().changed([*settings, *([] if seed is None else [f"seed={seed}"])])
    if show:
        click.echo(recipe.model_dump_json(indent=2))
        return
    if data is None:
        raise click.UsageError("Missing option '--data'.")
    out = out or Path("runs", name)
    segmenter = None if recipe.model.kind == "segmenter" else segmenter or _usual_segmenter(out)
    cv2.setNumThreads(0)  # its pictures are small, and its threads would spin against PyTorch's
    keep_freed_memory(2**31 - 1)
    accelerator = trainer.start()
    if not accelerator.is_main_process:
        logging.disable(logging.WARNING)
    with accelerator.main_process_first():
        films = load_films(data)
        others = training_films(load_films(not_frontal)) if not_frontal else []
    if unknown := set(recipe.without_sources) - {film.source for film in films}:
        raise LungateError(f"{data} has no source called {', '.join(sorted(unknown))}")
    for film in films:
        if film.refusal:
            log.warning("Left out %s: %s", film.where, film.refusal)
    kept = [film for film in training_films(films) if film.source not in recipe.without_sources]
    if not kept:
        raise LungateError(f"{data} has no film in the training split")
    classes = tuple(sorted({film.label for film in kept}))
    trainer.train(accelerator, recipe, Material(kept, classes, others, segmenter, init), out)
    accelerator.end_training()


def _usual_segmenter(out: Path) -> Path:
    """Few sites have lung masks to train their own on."""
    if (beside := out.parent / "lung-unet").exists():
        return beside
    repository, release = locate(None, None)
    log.info("Cutting out the lungs with the segmenter of %s", release.name)
    return repository.verified(release.models.segmenter)

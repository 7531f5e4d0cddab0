"""The starter's trained models, as a place for a site's own training to begin."""

from pathlib import Path

from lungate.errors import LungateError
from lungate.releases.repository import starter
from lungate_training.engine import checkpoint
from lungate_training.models.recipe import Recipe


def starter_checkpoint(recipe: str) -> Path:
    file = starter() / f"{recipe}.safetensors"
    if not file.exists():
        names = ", ".join(sorted(each.stem for each in starter().glob("*.safetensors")))
        raise LungateError(f"the starter has no model of the recipe {recipe}. --init starter is for {names}")
    return file


def fine_tuning(file: Path) -> Recipe:
    """The checkpoint's own recipe, made short and gentle."""
    recipe = checkpoint.read_record(file).recipe
    return recipe.replace(steps=300, batch_size=32, learning_rate=recipe.learning_rate / 10)

"""What is made of a batch's fits together: its summary, its tables of landmarks, and an atlas."""

from fitmesh.runs.convert import convert
from fitmesh.study.atlas import build_atlas
from fitmesh.study.carry import apply_to_batch
from fitmesh.study.consensus import combine
from fitmesh.study.model import load_model
from fitmesh.study.summary import summarise
from fitmesh.study.typical import most_typical

__all__ = ["apply_to_batch", "build_atlas", "combine", "convert", "load_model", "most_typical", "summarise"]

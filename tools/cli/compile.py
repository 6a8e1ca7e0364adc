"""`braze compile`: write a model's code and weights to disk."""

from __future__ import annotations

import os
from argparse import Namespace
from pathlib import Path

from rich.console import Console

from ...driver.arguments import check_path, choose_threads
from ...driver.building import build_program
from ...driver.request import Request
from ...driver.saved import save_program
from ...errors import BrazeError
from ..arguments import ArgumentParser
from .options import add_model_flags, native_request, spare_source


def add_flags(parser: ArgumentParser) -> None:
    add_model_flags(parser)
    parser.add_shape_flag()
    add = parser.add_argument
    add("-o", dest="output", metavar="OUT", required=True, help="write here")
    add(
        "--emit",
        choices=("braze", "c-library"),
        default="braze",
        help="a saved model (the default), or OUT.o, OUT.h and OUT.weights; OUT may be a folder",
    )
    add("--name", help="what a C library's symbols start with; by default, its files' name")


def execute(settings: Namespace) -> None:
    request = native_request(settings, dict(settings.shape), "braze compile")
    threads, output = choose_threads(settings.threads), check_path(settings.output)
    if settings.emit == "c-library":
        with Console(stderr=True).status("Compiling"):
            return _emit_library(settings, request, threads)
    if settings.name is not None:
        raise BrazeError("--name has no effect without --emit=c-library")
    spare_source(settings.model, output)
    save_program(output, build_program(request, threads, cache=False))


def _emit_library(settings: Namespace, request: Request, threads: int) -> None:
    from ...driver.library import SUFFIXES, default_name, write_library

    stem = Path(settings.output)
    if settings.output.endswith(os.sep):
        stem.mkdir(parents=True, exist_ok=True)
    if stem.is_dir():
        stem /= Path(settings.model).stem
    elif stem.suffix in SUFFIXES:
        stem = stem.with_suffix("")
    for suffix in SUFFIXES:
        spare_source(settings.model, f"{stem}{suffix}")
    name = default_name(stem.name) if settings.name is None else settings.name
    write_library(request, str(stem), name, threads)

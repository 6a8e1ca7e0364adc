"""The library's C header. Whatever the model's names are, they stay text."""

from __future__ import annotations

import re
from collections.abc import Sequence

from ....dialects.core.types.spec import Port
from ....runtime.cpu.program import Program
from ....runtime.state.layout import Layout
from .interface import FROM_DATA, MESSAGE_BYTES, Status, max_rank


def header_text(name: str, program: Program, layout: Layout) -> str:
    signature, upper = program.signature, name.upper()
    arch, cpu, features = program.processor
    statuses = ",\n  ".join(f"{upper}_{status.name} = {status:d}" for status in Status)
    return f"""\
/* A model compiled by Braze. Link its object file with -lm -pthread.
 * It needs an {arch} processor ({cpu}) with: {" ".join(sorted(features)) or "no extension"} */
#ifndef BRAZE_LIBRARY_{name}_H
#define BRAZE_LIBRARY_{name}_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {{
#endif

/* Places in the arrays of inputs and of outputs. */
{_places(f"{upper}_INPUT", layout.signature.inputs)}
{_places(f"{upper}_OUTPUT", layout.signature.outputs)}

enum {{ {upper}_MAX_RANK = {max_rank(signature)} }};

/* What a call returns. */
enum {{
  {statuses}
}};

typedef struct {name}_model {name}_model;

/* A call that fails says why here. Any call takes NULL instead. */
typedef struct {name}_error {{
  char message[{MESSAGE_BYTES}];
}} {name}_error;

/* Elements are dense and in row-major order. A bool is one byte, 0 or 1. */
typedef struct {name}_input {{
  const void *data;
  int64_t rank;
  int64_t shape[{upper}_MAX_RANK];
}} {name}_input;

/* Leave data NULL, and a run that succeeds allocates it, for you to free(). Or give memory that
 * overlaps no input or other output, and its capacity in bytes. The call sets the other fields. */
typedef struct {name}_output {{
  void *data;
  size_t capacity;
  size_t nbytes;
  int64_t rank;
  int64_t shape[{upper}_MAX_RANK];
}} {name}_output;

/* What the model takes and gives. A type is numpy's name for it, and an open size is {FROM_DATA}.
 * Each table ends with a NULL name. */
typedef struct {name}_port {{
  const char *name;
  const char *type;
  int64_t rank;
  int64_t shape[{upper}_MAX_RANK];
}} {name}_port;

extern const {name}_port {name}_inputs[], {name}_outputs[];

/* Copy the weights into a new model, or return NULL. 0 threads means one for each core, which is
 * also the most that it gets. */
{name}_model *{name}_create(const char *weights_path, int threads, {name}_error *error);
{name}_model *{name}_create_from_memory(
    const void *weights, size_t nbytes, int threads, {name}_error *error);

{_sessions(name, layout) if signature.state else _calls(name)}

/* No run of the model may be in progress. NULL is allowed. */
void {name}_destroy({name}_model *model);

#ifdef __cplusplus
}}
#endif
#endif
"""


def _calls(name: str) -> str:
    return f"""\
/* Any number of threads may run one model at once. */
int {name}_run(
    {name}_model *model, const {name}_input *inputs, {name}_output *outputs, {name}_error *error);

/* Set each output's rank, shape and nbytes from the inputs' shapes alone. A size that depends on
 * the data is {FROM_DATA}, and nbytes is then 0. */
int {name}_output_shapes(
    const {name}_input *inputs, {name}_output *outputs, {name}_error *error);"""


def _sessions(name: str, layout: Layout) -> str:
    return f"""\
/* The model has state, so it runs in sessions. These are the places in the arrays of states. */
{_places(f"{name.upper()}_STATE", layout.ports)}

extern const {name}_port {name}_states[];

/* One run of calls, with its own state. Sessions may run at once, but a call to one that is in
 * use fails. Whatever fails leaves the state as it was. Destroy sessions before their model. */
typedef struct {name}_session {name}_session;

/* Each returns a new session, or NULL. */
{name}_session *{name}_session_create({name}_model *model, {name}_error *error);
{name}_session *{name}_session_copy({name}_session *session, {name}_error *error);

int {name}_session_run(
    {name}_session *session, const {name}_input *inputs, {name}_output *outputs,
    {name}_error *error);

/* Go back to the state of a new session. */
int {name}_session_reset({name}_session *session, {name}_error *error);

/* Copy all the states out, as a run gives outputs, or in. */
int {name}_session_get_state({name}_session *session, {name}_output *states, {name}_error *error);
int {name}_session_set_state(
    {name}_session *session, const {name}_input *states, {name}_error *error);

/* NULL is allowed. */
void {name}_session_destroy({name}_session *session);"""


def identifier(text: str) -> str:
    """Its letters and digits, with single underscores between them, as C++ reserves double ones."""
    return "_".join(re.findall(r"[A-Za-z0-9]+", text))


def _places(prefix: str, ports: Sequence[Port]) -> str:
    lines, taken = ["enum {"], {"COUNT", ""}
    for place, (name, spec) in enumerate(ports):
        word = identifier(name).upper()
        while word in taken:
            word = identifier(f"{word}_{place}")
        taken.add(word)
        about = f"{name!a}: {spec.dtype.numpy_name}{list(spec.shape)}"
        lines.append(f"  {prefix}_{word}, /* {_comment(about)} */")
    return "\n".join([*lines, f"  {prefix}_COUNT", "};"])


def _comment(text: str) -> str:
    """On one line, with nothing that opens or closes a comment, and no trigraph."""
    plain = re.sub(r"[^ -~]", lambda match: ascii(match[0])[1:-1], text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", plain)

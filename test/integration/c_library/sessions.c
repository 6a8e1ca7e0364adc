/* Obeys commands for the sessions of the library "model". Each is a word on the standard input:
 * r(un) and s(et) are followed by their tensors, and z resets. g(et) and r answer with tensors.
 * c destroys the session and goes on in a copy of it. */
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>

#include "model.h"

enum { MOST = MODEL_INPUT_COUNT + MODEL_OUTPUT_COUNT + MODEL_STATE_COUNT };

static int64_t take(void) {
  int64_t word = 0;
  return fread(&word, sizeof word, 1, stdin) ? word : 0;
}

static void give(int64_t word) { fwrite(&word, sizeof word, 1, stdout); }

static void take_tensors(model_input *tensors, int count) {
  for (int n = 0; n < count; n++) {
    tensors[n].rank = take();
    for (int axis = 0; axis < tensors[n].rank; axis++) tensors[n].shape[axis] = take();
    size_t nbytes = take();
    void *data = malloc(nbytes + 1);
    assert(fread(data, 1, nbytes, stdin) == nbytes);
    tensors[n].data = data;
  }
}

int main(int count, char **arguments) {
  assert(count == 2);
  model_error error = {{0}};
  model_model *model = model_create(arguments[1], 2, &error);
  assert(!model_session_create(NULL, NULL) && !model_session_copy(NULL, NULL));
  assert(model_session_reset(NULL, NULL) == MODEL_BAD_INPUT);
  assert(model_states[0].name && !model_states[MODEL_STATE_COUNT].name);
  model_session *session = model_session_create(model, &error);
  for (int64_t command; (command = take());) {
    model_input inputs[MOST] = {{0}};
    model_output outputs[MOST] = {{0}};
    int status = MODEL_OK, answers = 0;
    if (command == 'r') {
      take_tensors(inputs, MODEL_INPUT_COUNT);
      status = model_session_run(session, inputs, outputs, &error);
      answers = MODEL_OUTPUT_COUNT;
    } else if (command == 's') {
      take_tensors(inputs, MODEL_STATE_COUNT);
      status = model_session_set_state(session, inputs, &error);
    } else if (command == 'g') {
      status = model_session_get_state(session, outputs, &error);
      answers = MODEL_STATE_COUNT;
    } else if (command == 'z') {
      status = model_session_reset(session, &error);
    } else {
      model_session *copy = model_session_copy(session, &error);
      model_session_destroy(session);
      assert((session = copy));
    }
    give(status);
    if (status) fwrite(error.message, sizeof error.message, 1, stdout);
    for (int n = 0; !status && n < answers; n++) {
      give(outputs[n].rank);
      for (int axis = 0; axis < outputs[n].rank; axis++) give(outputs[n].shape[axis]);
      give(outputs[n].nbytes);
      fwrite(outputs[n].data, 1, outputs[n].nbytes, stdout);
    }
    for (int n = 0; n < MOST; n++) {
      assert(!status || !outputs[n].data);
      free((void *)inputs[n].data);
      free(outputs[n].data);
    }
  }
  model_session_destroy(session);
  model_session_destroy(NULL);
  model_destroy(model);
  return 0;
}

/* "scaled" multiplies its input by weights that are themselves a product. The caller flushes
 * denormals and rounds upwards, which must change no result, and must still hold afterwards. */
#include <assert.h>
#include <fenv.h>
#include <stdlib.h>
#include <string.h>

#include "scaled.h"

#ifdef __x86_64__
#include <xmmintrin.h>
static unsigned mode(void) { return _mm_getcsr() & ~0x3fu; }
static void flush_denormals(void) { _mm_setcsr(_mm_getcsr() | 0x8040); }
#else
static unsigned mode(void) { return __builtin_aarch64_get_fpcr(); }
static void flush_denormals(void) { __builtin_aarch64_set_fpcr(mode() | 1u << 24); }
#endif

enum { SIZE = 300000 };
static const float given[] = {0.5f, 0x1p-30f, 0x1.000002p0f};
static const float wanted[] = {0x1p-131f, 0x1p-130f, 0x1.000006p0f};
static float x[SIZE];

int main(void) {
  for (int i = 0; i < SIZE; i++) x[i] = given[i % 3];
  flush_denormals();
  fesetround(FE_UPWARD);
  unsigned own = mode();
  for (int threads = 1; threads <= 2; threads++) {
    scaled_model *model = scaled_create("scaled.weights", threads, NULL);
    scaled_input input = {x, 1, {SIZE}};
    scaled_output y = {0};
    assert(model && mode() == own);
    assert(scaled_run(model, &input, &y, NULL) == SCALED_OK && mode() == own);
    for (int i = 0; i < SIZE; i += 3) assert(!memcmp((float *)y.data + i, wanted, sizeof wanted));
    free(y.data);
    scaled_destroy(model);
  }
  return 0;
}

/* A program uses the library while it exits, as the destructors of C++ globals do. */
#include "eager.h"
#include "wire.h"

/* Often enough for the function to be compiled. */
static void call_often(const char* name, int rows, float first) {
  Handle x = matrix(rows, 3);
  float sum = 0;
  for (int i = 0; i < 10; i++) sum += take_real(run(OP(name, x)));
  CHECK(sum == 10 * first);
  TFE_DeleteTensorHandle(x);
}

static void at_exit(void) {
  call_often("square", 2, 1);
  TFE_ContextRemoveFunction(context, "square", status);
  CHECK_OK(status);
  finish();
  puts("passed");
}

int main(void) {
  start();
  atexit(at_exit);
  add_function(context, with_itself("square", "Mul"), status);
  call_often("square", 2, 1);
}

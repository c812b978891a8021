/* The interpreter leaves the process as it is, and lets it exit while ops are queued. */
#include <locale.h>
#include <signal.h>

#include "eager.h"

static void interrupted(int number) {}

static void check_signals(void) {
  for (int number = 1; number < 32; number++) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    CHECK(action.sa_handler == (number == SIGTERM ? interrupted : SIG_DFL));
  }
}

int main(void) {
  for (int number = 1; number < 32; number++) signal(number, SIG_DFL);
  signal(SIGTERM, interrupted);
  setenv("PYTHONHOME", "/nowhere", 1);
  setenv("LC_ALL", "C.UTF-8", 1);
  start();
  TF_DeleteBuffer(TF_GetAllOpList());
  check_signals();
  CHECK(strcmp(setlocale(LC_ALL, NULL), "C") == 0);
  CHECK(strncmp(TF_Version(), "2.22.", 5) == 0);

  /* A reduction whose other member never comes does not hold up the exit. */
  context = two_cpus(true, TFE_DEVICE_PLACEMENT_SILENT);
  CHECK(run(reduction(CPU0, real(1), 2, 1, 0)));

  context = two_cpus(true, TFE_DEVICE_PLACEMENT_SILENT);
  Handle x = matrix(700, 700);
  for (int i = 0; i < 10; i++) TFE_DeleteTensorHandle(run(OP("MatMul", x, x)));
  CHECK_OK(status);
  puts("passed");
}
